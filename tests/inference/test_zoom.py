import math
from dataclasses import replace

import cv2
import numpy as np
import pytest
from helpers import assert_same_boxes, found

from mmdet_uav.datasets.synthetic import draw_scene
from mmdet_uav.errors import UserError
from mmdet_uav.inference.detector import Detector
from mmdet_uav.inference.zoom import ZoomChooser, ZoomFollower


class FakeModel:
    """Is surest of vehicles 30 pixels long. A frame's first value is the length of its ten vehicles."""

    def __init__(self, noise=0.0):
        self.cost, self.noise, self.rng = 0.0, noise, np.random.default_rng(0)

    def __call__(self, frames, zoom):
        self.cost += len(frames) * zoom**2
        return [replace(self.detect(frame[0, 0] * zoom), zoom=zoom) for frame in frames]

    def detect(self, length):
        score = 0.9 * math.exp(-(math.log(length / 30) ** 2) / 4) if length else 0.0
        return found([[0, 0, 1, 1]] * 10, score + self.rng.normal(0, self.noise, 10), [0] * 10)


def frame_with(length, side=1080):
    return np.broadcast_to(float(length), (side, side))


@pytest.mark.parametrize(
    ("length", "zoom", "most_cost"),
    [(0, 1, 4 / 3), (20, 1, 1.09), (30, 1, 1.09), (60, 0.5, 4 / 3), (85, 0.354, 0.5), (240, 0.125, 0.2)],
)
def test_a_lone_image_gets_the_zoom_that_suits_its_vehicles_at_a_small_cost(length, zoom, most_cost):
    model = FakeModel()
    [result] = ZoomChooser(model, 0.45).search([frame_with(length)])
    assert result.zoom == pytest.approx(zoom, abs=1e-3) and model.cost <= most_cost


def test_frames_in_one_batch_get_their_own_zooms():
    results = ZoomChooser(FakeModel(), 0.45).search([frame_with(length) for length in (240, 30, 60)])
    assert [result.zoom for result in results] == [0.125, 1, 0.5]


def follow(model, lengths):
    follower = ZoomFollower(ZoomChooser(model, 0.45))
    return np.array([follower.detect([frame_with(length)])[0].zoom for length in lengths])


@pytest.mark.parametrize("length", [30, 72])  # the second lies between two zooms
def test_a_hovering_drone_keeps_its_zoom_for_under_five_percent(length):
    model = FakeModel(noise=0.03)
    zooms = follow(model, [length] * 1000)
    assert len(set(zooms)) == 1 and model.cost < 1.05 * (zooms**2).sum()


def test_the_zoom_follows_a_climbing_drone_in_one_direction():
    lengths = np.geomspace(240, 20, 1800)
    zooms = follow(FakeModel(noise=0.03), [0] * 5 + list(lengths))[5:]
    assert (zooms[0], zooms[-1]) == (0.125, pytest.approx(1)) and (np.diff(zooms) >= 0).all()
    assert (lengths * zooms).min() > 15


def test_a_detector_finds_in_a_larger_picture_what_it_finds_at_its_own_scale(trained):
    frame = draw_scene(np.random.default_rng(3), (480, 288))[0]
    large = cv2.resize(frame, None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)
    own, halved = Detector(trained, zoom=1)(frame), Detector(trained, zoom=0.5)(large)
    assert halved.zoom == 0.5
    assert_same_boxes(halved, 2 * own.boxes, own.scores, own.labels)
    assert len({Detector(trained, score_threshold=threshold)(large).zoom for threshold in (0, None, 0.99)}) == 1
    with pytest.raises(UserError, match="'auto' or a factor"):
        Detector(trained, zoom=0)
