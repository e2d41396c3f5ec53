import numpy as np
import pytest
import torch
from helpers import found, write
from PIL import Image
from torchvision.ops import box_iou

from mmdet_uav import Detector, UserError
from mmdet_uav.datasets.synthetic import draw_scene
from mmdet_uav.drawing import class_colour, draw
from mmdet_uav.images import read_image


def ious(first, second):
    return box_iou(torch.from_numpy(first.boxes), torch.from_numpy(second.boxes))


def test_paths_arrays_and_lists_give_the_same(trained, frame_path):
    detector, pixels = Detector(trained), read_image(frame_path)
    one = detector(frame_path)
    assert len(one) > 5 and one.class_names == ["car", "truck", "bus"]
    assert one.scores.min() > detector.score_threshold > Detector(trained, score_threshold=0)(pixels).scores.min()
    for other in detector(
        [str(frame_path), pixels, np.dstack([pixels, pixels[..., 0]]), pixels[:, ::-1].copy()[:, ::-1]]
    ):
        np.testing.assert_array_equal(other.boxes, one.boxes)
    assert detector([]) == [] and len(detector(np.zeros((1, 1), np.uint8))) == 0


@pytest.mark.parametrize(
    "image", [np.zeros((9, 9, 3)), np.zeros((3, 9, 9), np.uint8), np.zeros((0, 9, 3), np.uint8), None]
)
def test_a_wrong_array_is_refused(trained, image):
    with pytest.raises(UserError, match="An image is"):
        Detector(trained)(image)


def test_a_huge_image_is_refused_from_its_header(tmp_path):
    header = bytearray(write(tmp_path / "huge.bmp").read_bytes())
    for side in (13_000, 60_000):
        header[18:26] = side.to_bytes(4, "little") * 2
        with pytest.raises(UserError, match="over the limit of 150 megapixels"):
            read_image(write(tmp_path / "huge.bmp", bytes(header)))


def test_images_are_read_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    pixels = np.zeros((32, 64, 3), np.uint8)
    pixels[:16, :16] = 255
    Image.fromarray(pixels).save("turned.jpg", exif=exif)
    upright = read_image("turned.jpg")
    assert upright.shape == (64, 32, 3) and upright[4, -4, 0] > 200


def test_tiles_find_what_the_whole_frame_does(trained):
    frame = draw_scene(np.random.default_rng(5), (1400, 900))[0]
    whole, tiled = (Detector(trained, tile=tile, precision="fp32")(frame) for tile in (None, 512))
    assert len(whole) == len(tiled) > 150
    assert ious(whole, tiled).amax(dim=1).min() > 0.9


@pytest.mark.parametrize(
    "precision",
    ["bf16", pytest.param("fp16", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))],
)
def test_half_precision_agrees_with_fp32_far_from_the_origin(trained, frame_path, precision):
    frame = np.hstack([np.full((192, 1600, 3), 110, np.uint8), read_image(frame_path)])
    exact, half = (
        Detector(trained, precision=each, score_threshold=threshold)(frame)
        for each, threshold in (("fp32", None), (precision, 0.05))
    )
    assert len(exact) > 5 and ious(exact, half).amax(dim=1).median() > 0.95


def test_tags_never_cover_a_car_in_a_full_car_park():
    boxes = [[x, y, x + 15, y + 15] for y in range(60, 280, 17) for x in range(10, 380, 17)]
    frame = np.full((300, 400, 3), 7, np.uint8)
    picture = draw(frame, found(boxes, [0.9] * len(boxes), [1] * len(boxes)))
    assert all((picture[top + 1 : bottom, left + 1 : right] == 7).all() for left, top, right, bottom in boxes)
    assert (
        tuple(picture[60, 12]) == tuple(picture[0, 0]) == tuple(picture[46, 10]) == class_colour(1)
    )  # box, legend, tag
    assert (frame == 7).all()
