"""Arrays of boxes. Unless a name says otherwise, a row is left, top, right, bottom."""

import numpy as np


def from_xywh(boxes: np.ndarray) -> np.ndarray:
    return np.concatenate([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]], axis=1)


def to_xywh(boxes: np.ndarray) -> np.ndarray:
    return np.concatenate([boxes[:, :2], sides(boxes)], axis=1)


def sides(boxes: np.ndarray) -> np.ndarray:
    return boxes[:, 2:] - boxes[:, :2]


def centres(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def clipped(boxes: np.ndarray, width: float, height: float) -> np.ndarray:
    return boxes.clip(0, np.array([width, height, width, height], boxes.dtype))


def outline(left: float, top: float, right: float, bottom: float) -> list[float]:
    """A box as a polygon, for Mask R-CNN: no data set here has masks."""
    return [left, top, right, top, right, bottom, left, bottom]
