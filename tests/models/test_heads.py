import math

import numpy as np
import pytest
import torch
from helpers import instances, sample
from mmdet.registry import MODELS, TASK_UTILS
from mmengine.structures import InstanceData

from mmdet_uav.engine.configs import load_config
from mmdet_uav.models.anchors import fit_sizes

MAP_SIZES = [(4, 4), (2, 2), (2, 2)]  # of a 32×32 image


def feaf_head(**changes):
    return MODELS.build(load_config("feaf_detnet49_uavdt").model.bbox_head | changes)


def targets(head, boxes, labels, sizes=MAP_SIZES):
    return head.get_targets(head.prior_generator.grid_priors(sizes, device="cpu"), [instances(boxes, labels)])


def test_feaf_targets_and_losses_of_a_worked_example():
    # The box holds the stride-8 points (12, 12) and (20, 12). Its stride-16 points are out of their levels' ranges.
    head, box = feaf_head(), [6, 6, 22, 16]
    labels, distances = targets(head, [box], [1])
    assert [torch.nonzero(level != 3).flatten().tolist() for level in labels] == [[5, 6], [], []]
    assert distances[0][[5, 6]].tolist() == [[6, 6, 10, 4], [14, 6, 2, 4]]

    # Every logit is 0 and every predicted distance is 4.
    outputs = [
        [torch.full((1, channels, *size), value) for size in MAP_SIZES]
        for channels, value in ((3, 0.0), (4, 4.0), (1, 0.0))
    ]
    losses = head.loss_by_feat(*outputs, [instances([box], [1])], [{}])
    focal = 0.5**2 * math.log(2) * (0.25 * 2 + 0.75 * (24 * 3 - 2)) / 2
    centreness = [math.sqrt(6 / 10 * 4 / 6), math.sqrt(2 / 14 * 4 / 6)]
    giou = [64 / 160, 48 / 176 - (180 - 176) / 180]
    box_loss = np.average([1 - value for value in giou], weights=centreness)
    expected = {"loss_cls": focal, "loss_bbox": box_loss, "loss_centerness": math.log(2)}
    assert {name: float(loss) for name, loss in losses.items()} == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(("side", "level"), [(40, 0), (200, 1), (600, 2)])
def test_feaf_sends_each_size_to_its_level(side, level):
    labels, _ = targets(feaf_head(), [[0, 0, side, side]], [0], [(80, 80), (40, 40), (40, 40)])
    assert [bool((each == 0).any()) for each in labels] == [index == level for index in range(3)]


def test_a_box_between_grid_points_gets_a_positive_from_the_tiny_box_head_only():
    boxes, classes = [[13, 13, 19, 18.5], [0, 0, 9, 9]], [2, 0]
    head = feaf_head(type="TinyBoxFCOSHead", center_sampling=True)
    stock, ours = targets(feaf_head(), boxes, classes), targets(head, boxes, classes)
    assert stock[0][0].bincount().tolist() == [1, 0, 0, 15]
    assert ours[0][0].bincount().tolist() == [1, 0, 1, 14]
    assert ours[1][0][5].tolist() == [0.5, 0.5, 7, 6.5]
    assert targets(head, [], [])[0][0].tolist() == [3] * 16


def test_the_tiny_box_assigner_gives_a_positive_where_the_stock_one_gives_none():
    points = TASK_UTILS.build(dict(type="MlvlPointGenerator", strides=[8], offset=0))
    [priors] = points.grid_priors([(4, 4)], device="cpu", with_stride=True)
    guesses = InstanceData(
        priors=priors, scores=torch.zeros(16, 1), bboxes=priors[:, [0, 1, 0, 1]] + torch.tensor([-4, -4, 4, 4])
    )
    positives = [
        TASK_UTILS.build(dict(type=kind))
        .assign(guesses, instances([[9, 9, 13, 13]], [0]))
        .gt_inds.nonzero()
        .flatten()
        .tolist()
        for kind in ("DynamicSoftLabelAssigner", "TinyBoxAssigner")
    ]
    assert positives == [[], [5]]


def ssd_outputs(head):
    shapes = list(zip(head.num_base_priors, (14, 7, 7), strict=True))
    return [[torch.zeros(1, count * width, cells, cells) for count, cells in shapes] for width in (head.num_classes, 4)]


def test_ssdlite_learns_background_from_three_hard_negatives():
    head = MODELS.build(dict(type="SSDLiteHead", num_classes=2))
    empty = sample([], [], 224)
    losses = head.loss_by_feat(*ssd_outputs(head), [empty.gt_instances], [empty.metainfo])
    assert float(losses["loss_cls"][0]) == pytest.approx(3 * 2 * math.log(2))
    assert float(losses["loss_bbox"][0]) == 0


def test_ssdlite_losses_of_a_worked_example():
    anchors = dict(
        type="FittedAnchorGenerator", input_size=224, strides=[16, 32, 32], sizes=[[[24, 24]], [[64, 64]], [[99, 99]]]
    )
    head = MODELS.build(dict(type="SSDLiteHead", num_classes=2, anchor_generator=anchors))
    one = sample([[13.2, 12, 37.2, 36]], [1], 224)  # 1.2 pixels right of one anchor: 0.5 in the coder's units
    losses = head.loss_by_feat(*ssd_outputs(head), [one.gt_instances], [one.metainfo])
    assert float(losses["loss_cls"][0]) == pytest.approx((1 + 3) * 2 * math.log(2))
    assert float(losses["loss_bbox"][0]) == pytest.approx(0.5 * 0.5**2, rel=1e-4)


@pytest.mark.parametrize(
    "head", [dict(type="SSDLiteHead"), dict(type="SSDHead", num_classes=2, in_channels=(96, 320, 1280))]
)
def test_ssd_heads_predict(head):
    cfg = load_config("ssdlite_compressed-mbv2_224").model
    cfg.test_cfg.max_per_img = 7
    head = MODELS.build({**head, "anchor_generator": cfg.bbox_head.anchor_generator, "test_cfg": cfg.test_cfg}).eval()
    maps = [torch.randn(1, channels, cells, cells) for channels, cells in ((96, 14), (320, 7), (1280, 7))]
    assert head.predict(maps, [sample([], [], 224)])[0].bboxes.shape == (7, 4)


def test_anchors_have_true_strides_and_refuse_other_maps():
    generator = TASK_UTILS.build(dict(type="FittedAnchorGenerator", input_size=196, strides=[32], sizes=[[[50, 60]]]))
    [anchors] = generator.grid_priors([(7, 7)], device="cpu")
    assert anchors[[0, -1]].tolist() == [[-11, -16, 39, 44], [157, 152, 207, 212]]
    with pytest.raises(ValueError, match="input_size"):
        generator.grid_priors([(10, 10)], device="cpu")


def test_fitted_sizes_find_the_clusters():
    clusters = np.array([[6, 9], [20, 12], [50, 70]])
    sides = clusters.repeat(200, axis=0) * np.random.default_rng(0).normal(1, 0.03, (600, 2))
    first, second = fit_sizes(sides, [2, 1])
    np.testing.assert_allclose(first + second, clusters, rtol=0.03)
    assert [len(level) for level in fit_sizes(np.array([[10.0, 10.0]]), [4, 2, 2])] == [4, 2, 2]
