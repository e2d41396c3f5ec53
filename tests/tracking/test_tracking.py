import csv
import gc
import json
import tracemalloc
from collections import defaultdict
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
import traffic_scene as scenes
from helpers import cli, found, write
from torchvision.ops import box_iou

import mmdet_uav
from mmdet_uav.boxes import from_xywh
from mmdet_uav.detections import Detections
from mmdet_uav.errors import UserError
from mmdet_uav.inference.detector import Detector
from mmdet_uav.media.images import read_image
from mmdet_uav.media.video import Video
from mmdet_uav.media.video_writer import VideoWriter
from mmdet_uav.tracking.camera import CameraPose, CameraTracker
from mmdet_uav.tracking.geometry import Line, scale_from_distance, scale_from_points, transform_points
from mmdet_uav.tracking.relinking import LostVehicle
from mmdet_uav.tracking.tables import TrafficTables
from mmdet_uav.tracking.tracker import TrackedFrame, VehicleTracker
from mmdet_uav.tracking.vehicle import Sighting, Vehicle
from mmdet_uav.workflows.evaluate import evaluate_tracks


def texture(seed, size=(600, 400)):
    noise = np.random.default_rng(seed).integers(0, 255, (size[1] // 4, size[0] // 4, 3), np.uint8)
    return cv2.resize(noise, size, interpolation=cv2.INTER_CUBIC)


@pytest.fixture(scope="module")
def scene():
    return list(scenes.render(texture(0), [texture(1, (36, 16))], seed=0))


def test_counts_are_exact_and_speeds_right_under_a_moving_camera(scene):
    scale = scale_from_distance((0, 0), (80, 0), 80 * scenes.METRES_A_PIXEL)
    tracked = list(scenes.track_scene(scene, lines=[scenes.LINE], to_metres=scale))
    corners = np.array([[0.0, 0], [640, 0], [0, 360], [640, 360]])
    for frame in tracked:
        np.testing.assert_allclose(
            transform_points(frame.pose.to_ground @ scenes.camera_at(frame.time), corners), corners, atol=2
        )
    vehicles = [vehicle for frame in tracked for vehicle in frame.finished]
    assert len(vehicles) == len(scenes.TRIPS) and {vehicle.class_name for vehicle in vehicles} == {"car"}
    speeds = defaultdict(list)
    for vehicle in vehicles:
        speeds[" ".join(crossing.direction for crossing in vehicle.crossings)].append(
            vehicle.speed / 3.6 / scenes.METRES_A_PIXEL
        )
    assert sorted(speeds["forward"])[1:] == pytest.approx(
        [110] * (scenes.FORWARD - 1), rel=0.05
    )  # the first one waited
    assert speeds["backward"] == pytest.approx([75] * scenes.BACKWARD, rel=0.05)
    assert speeds[""] == pytest.approx([0, 0], abs=1)


def test_a_hovering_camera_does_not_drift():
    ground, camera, rng = texture(0, (360, 240)), CameraTracker(), np.random.default_rng(0)
    for shift in [np.zeros(2), *rng.normal(0, 3, (300, 2))]:
        frame = cv2.warpAffine(ground, np.column_stack([np.eye(2), shift - 20]), (320, 200))
        pose = camera.update(cv2.add(frame, rng.integers(0, 20, frame.shape, np.uint8)), np.zeros((0, 4)))
    np.testing.assert_allclose(transform_points(pose.to_ground, shift[None] + 100), [[100, 100]], atol=0.2)


def test_vehicles_that_fill_the_view_are_not_taken_for_the_ground():
    ground, lorry, camera = texture(0, (320, 200)) // 3, texture(1, (200, 140)), CameraTracker()
    for x in range(0, 60, 2):
        frame = ground.copy()
        frame[30:170, x : x + 200] = lorry
        pose = camera.update(frame, np.array([[x, 30, x + 200, 170]]))
    np.testing.assert_allclose(transform_points(pose.to_ground, np.array([[160.0, 100]])), [[160, 100]], atol=0.5)


def write_flight(grounds, places):
    """A video, and a MOT file with one car at each of `places`."""
    with closing(VideoWriter(Path("flight.mp4"), 10)) as writer:
        for number, ground in enumerate(grounds):
            writer.write(ground, number / 10)
    write(
        Path("boxes.txt"),
        "".join(f"{number},-1,{x - 15},{y - 10},30,20,0.9\n" for number, (x, y) in enumerate(places, 1)),
    )


def rows_of(name):
    return list(csv.reader(Path("out", name).read_text().splitlines()))[1:]


def test_the_command_counts_turns_and_times_a_vehicle(capsys):
    path = [(30 + 5 * step, 60) for step in range(30)] + [(180, 60 + 5 * step) for step in range(24)]
    write_flight([texture(0, (320, 200))] * len(path), path)
    lines = "--line", "=west=100,100,100,20", "--line", "south=220,140,140,140", "--line", "aside=60,190,60,150"
    code, out, _ = cli(
        capsys,
        "track",
        "boxes.txt",
        "flight.mp4",
        "--out",
        "out",
        *lines,
        "--distance",
        "0,0,100,0=20",
        "--interval",
        3,
        "--json",
    )
    none, one = {"vehicle": 0}, {"vehicle": 1}
    assert (code, json.loads(out)) == (
        0,
        {
            "vehicles": one,
            "lines": {
                "=west": {"forward": one, "backward": none},
                "south": {"forward": none, "backward": one},
                "aside": {"forward": none, "backward": none},
            },
        },
    )
    [(_, _, _, last_time, crossed, speed)] = rows_of("vehicles.csv")
    assert (last_time, crossed) == ("5.30", "'=west forward at 1.40; south backward at 4.60")
    assert float(speed) == pytest.approx(36, rel=0.07)  # 10 m/s, less a cut corner
    assert [row for row in rows_of("counts.csv") if row[-1] != "0"] == [
        ["0", "3", "'=west", "forward", "1", "1"],
        ["3", "5.3", "south", "backward", "1", "1"],
    ]
    assert [row[2:] for row in rows_of("movements.csv") if row[-1] != "0"] == [["'=west", "south", "1", "1"]]
    assert Path("out/tracks.txt").read_text().splitlines()[-1] == "54,1,165.00,165.00,30.00,20.00,0.900,-1,-1,-1"
    assert len(list(Video("out/tracks.mp4").frames())) == 54 and read_image("out/tracks.jpg").shape == (200, 320, 3)


def test_nothing_is_counted_across_a_cut_or_timed_without_a_scale_and_the_ground_is_found_again(capsys):
    here, elsewhere = texture(0, (320, 200)), texture(5, (320, 200))
    write_flight([here] * 10 + [elsewhere] * 20 + [here] * 40, [(20 + 4 * step, 60) for step in range(70)])
    lines = "--line", "first=100,100,100,20", "--line", "second=260,100,260,20"
    out = cli(capsys, "track", "boxes.txt", "flight.mp4", "--out", "out", *lines, "--no-video")[1]
    assert "ground was lost from 0.9 to 3 s" in out
    assert [(row[4][:14], row[5]) for row in rows_of("vehicles.csv")] == [("", ""), ("", ""), ("second forward", "")]


def test_ctrl_c_keeps_whole_tables(capsys, monkeypatch):
    write_flight([texture(0, (320, 200))] * 40, [(30 + 5 * step, 60) for step in range(40)])
    write_row = TrafficTables.write

    def interrupt_once(tables, frame):
        write_row(tables, frame)
        if frame.number == 25:
            raise KeyboardInterrupt

    monkeypatch.setattr(TrafficTables, "write", interrupt_once)
    assert cli(capsys, "track", "boxes.txt", "flight.mp4", "--out", "out", "--line", "a=100,100,100,20")[0] == 130
    assert [row[4] for row in rows_of("partial-results/vehicles.csv")] == ["a forward at 1.40"]
    assert [row[-1] for row in rows_of("partial-results/counts.csv")] == ["1", "0"]


def test_a_model_tracks_through_the_python_interface(trained, frame_path):
    write_flight([read_image(frame_path)] * 8, [])
    detector = Detector(trained, zoom=1)
    *_, last = mmdet_uav.track_video(detector, "flight.mp4")
    *_, (_, expected) = detector.video("flight.mp4")
    assert len(last.finished) == pytest.approx(len(expected), abs=2, rel=0.2) and last.number == 7


def test_four_points_give_lengths_in_an_oblique_view_and_bad_ones_are_refused():
    pixels, metres = [(100, 400), (500, 400), (350, 100), (250, 100)], [(0, 0), (10, 0), (10, 50), (0, 50)]
    middle = transform_points(scale_from_points(pixels, metres), np.array([[300.0, 160]]))  # where the diagonals meet
    np.testing.assert_allclose(middle, [[5, 25]], atol=1e-3)
    with pytest.raises(UserError, match="same layout"):
        scale_from_points(pixels, [metres[index] for index in (0, 1, 3, 2)])


def test_memory_does_not_grow_with_the_video():
    tracker, still = VehicleTracker(("car",), 10, 0.5, [Line("a", (100, 100), (100, 0))]), CameraPose(np.eye(3), True)
    held = []
    tracemalloc.start()
    for number in range(1200):
        x = 8.0 * (number % 30)
        tracker.update(
            TrackedFrame(None, number, number / 10, still, found([[x, 40, x + 30, 60]], [0.9], [0])), (320, 200)
        )
        if number in (299, 1199):
            gc.collect()
            held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[1] - held[0] < 30_000  # 30 more vehicles have passed, and each would hold 3,000 bytes


def test_tracks_are_scored_as_motmetrics_does_after_uavdts_rule(scenes_with_identities, capsys):
    motmetrics = pytest.importorskip("motmetrics")
    truth, rng = scenes_with_identities, np.random.default_rng(0)
    tracks = truth[rng.random(len(truth)) > 0.15].astype(float)
    tracks[:, 2:4] += rng.normal(0, 2.5, (len(tracks), 2))
    tracks[(tracks[:, 0] > 20) & (tracks[:, 1] < 3), 1] += 10  # two switches
    dropped = [[5, 77, 305, 5, 20, 20], [41, 78, 0, 0, 20, 20]]  # in an ignored box, and past the labels
    Path("results").mkdir()
    np.savetxt("results/M0203.txt", np.vstack([tracks, dropped]), fmt="%.2f", delimiter=",")
    reference = motmetrics.MOTAccumulator(auto_id=True)
    for number in range(1, 41):
        labels, own = truth[truth[:, 0] == number], tracks[tracks[:, 0] == number].round(2)
        ious = box_iou(*(torch.tensor(from_xywh(each[:, 2:6])) for each in (labels, own))).numpy()
        reference.update(labels[:, 1], own[:, 1], np.where(ious >= 0.5, 1 - ious, np.nan))
    expected = motmetrics.metrics.create().compute(reference, metrics=["mota", "idf1", "num_switches"]).iloc[0].tolist()
    figures = json.loads(cli(capsys, "eval", "results", "data", "--protocol", "uavdt-mot", "--json")[1])
    assert [figures["MOTA"] / 100, figures["IDF1"] / 100, figures["switches"]] == pytest.approx(expected)

    np.savetxt("results/M0203.txt", truth[truth[:, 1] < 3], fmt="%d", delimiter=",")
    # Half of the tracks, each perfect: the root of a detection accuracy of 1/2 and an association accuracy of 1.
    assert evaluate_tracks(Path("results"), "data").figures["HOTA"] == pytest.approx(100 * 0.5**0.5)
    np.savetxt("results/M0203.txt", truth[[0, 0]], fmt="%d", delimiter=",")
    with pytest.raises(UserError, match="frame 1 has the identity 1 more than once"):
        evaluate_tracks(Path("results"), "data")


@pytest.fixture
def scenes_with_identities(tmp_path):
    write(tmp_path / "data/M0203/img000001.jpg"), write(tmp_path / "data/M0203_gt_whole.txt", "1,1,0,0,9,9,1,1,1")
    write(tmp_path / "data/M0203_gt_ignore.txt", "5,1,300,0,50,50,1,-1,-1")
    truth = np.array([[frame, car, 3 * frame, 40 * car, 30, 20] for frame in range(1, 41) for car in range(1, 5)])
    np.savetxt(tmp_path / "data/M0203_gt.txt", truth, fmt="%d", delimiter=",")
    return truth


def test_a_file_with_one_frame_in_three_is_followed_and_another_videos_is_refused(capsys):
    write_flight([texture(0, (320, 200))] * 60, [])
    rows = [f"{number},-1,{3 * number},50,30,20,-1\n" for number in range(1, 90, 3)]
    arguments = "track", "boxes.txt", "flight.mp4", "--out", "out", "--line", "a=100,100,100,20", "--overwrite"
    write(Path("boxes.txt"), "".join(rows[:20]))
    assert "a forward: 1 " in cli(capsys, *arguments)[1]
    write(Path("boxes.txt"), "".join(rows))
    assert "has frame 87, and the video ends at 59" in cli(capsys, *arguments)[2]


@pytest.mark.parametrize(
    ("places", "expected"),
    [
        ([294] * 8 + [316] + [294] * 8, []),
        ([294] * 8 + [316] * 2, ["forward"]),
        ([130, 180, 230, 280, 330], ["forward"]),
    ],
    ids=["one stray box", "a jump that lasts", "fast, and last seen just past the line"],
)
def test_a_single_stray_box_is_no_crossing(places, expected):
    vehicle = Vehicle(1, ["car"], [Line("gate", (300, 300), (300, 60))], None)
    for number, x in enumerate(places):
        vehicle.add(Sighting(number / 25, x, 200, 24, 0, 0.9, True))
    vehicle.finish()
    assert [crossing.direction for crossing in vehicle.crossings] == expected


def test_weak_boxes_keep_a_vehicle_but_do_not_make_one():
    tracker, still = VehicleTracker(("car",), 25, 0.5), CameraPose(np.eye(3), is_anchored=True)
    boxes, tracked = np.array([[50.0, 50, 90, 70], [300, 200, 340, 220]]), []
    for number in range(60):
        scores = np.array([0.8 if number < 20 else 0.3, 0.6 if number % 20 < 2 else 0.3])  # a car and a shadow
        found = Detections(boxes, scores, np.zeros(2, np.int64), ("car",))
        tracked += tracker.update(TrackedFrame(None, number, number / 25, still, found), (640, 360))
    tracked += tracker.finish()
    assert [vehicle.id for frame in tracked for vehicle in frame.finished] == [1]
    assert tracked[-1].detections.boxes.tolist() == boxes[:1].tolist()


@pytest.mark.parametrize(("start", "vehicles"), [(100, 1), (214, 2)], ids=["hidden in the frame", "driving out"])
def test_a_vehicle_that_drove_out_of_the_frame_gives_no_newcomer_its_identity(start, vehicles):
    """It is seen for 2 s. Three seconds later the camera has turned to where it should be, and a box is there."""
    tracker, tracked = VehicleTracker(("car",), 10, 0.5), []
    for number in range(70):
        left = start + 4.0 * number
        pan = left - 100 if number >= 50 else 0
        box = np.clip([[left - pan, 50, left - pan + 40, 70]], 0, 320)
        is_seen = not 20 <= number < 50
        pose = CameraPose(np.array([[1, 0, pan], [0, 1, 0], [0, 0, 1.0]]), is_anchored=True)
        boxes = found(box, [0.9], [0])[np.array([is_seen])]
        tracked += tracker.update(TrackedFrame(None, number, number / 10, pose, boxes), (320, 200))
    assert sum(len(frame.finished) for frame in tracked + tracker.finish()) == vehicles


@pytest.mark.parametrize(
    ("are_whole", "seconds"), [([False, False, False], 6), ([True, True, False], 1)], ids=["coming in", "driving out"]
)
def test_a_vehicle_lost_at_the_frames_edge_is_awaited_unless_it_was_driving_out(are_whole, seconds):
    vehicle = Vehicle(1, ["car"], [], None)
    for number, is_whole in enumerate(are_whole):
        vehicle.add(Sighting(number / 10, 4 * number, 60, 24, 0, 0.9, is_whole))
    assert LostVehicle(vehicle).deadline == pytest.approx(0.2 + seconds)
