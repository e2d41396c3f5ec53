"""Boxes on a picture."""

import colorsys
from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np
from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont

from mmdet_uav.detections import Detections


def class_colour(label: int) -> tuple[int, int, int]:
    """BGR. Steps of the golden angle keep neighbouring classes far apart in hue."""
    red, green, blue = colorsys.hsv_to_rgb((0.33 + 0.382 * label) % 1, 0.6, 1.0)
    return round(blue * 255), round(green * 255), round(red * 255)


@lru_cache(maxsize=4096)
def _tag(text: str, colour: tuple[int, int, int], size: int) -> np.ndarray:
    font = ImageFont.truetype(font_manager.findfont("DejaVu Sans"), size)
    tag = Image.new("RGB", (int(font.getlength(text)) + 4, size + 3), colour)
    ImageDraw.Draw(tag).text((2, 0), text, fill=(0, 0, 0), font=font)
    return np.asarray(tag)


def _paste(picture: np.ndarray, tag: np.ndarray, left: int, top: int) -> None:
    window = picture[top : top + tag.shape[0], left : left + tag.shape[1]]
    window[:] = tag[: window.shape[0], : window.shape[1]]


def draw(
    frame: np.ndarray, found: Detections, *, with_scores: bool = True, ignored: Sequence[Sequence[float]] = ()
) -> np.ndarray:
    """A copy of a BGR frame with a box for each detection, in its class's colour, and a legend with the counts.

    A box gets a tag only where that covers no other box or tag, so that a full car park stays legible.
    """
    picture = frame.copy()
    height, width = frame.shape[:2]
    thickness, text_size = max(round(width / 1500), 1), max(round(width / 130), 11)
    is_taken = np.zeros((height, width), bool)
    for left, top, right, bottom in np.array(ignored).reshape(-1, 4).round().astype(int).tolist():
        cv2.rectangle(picture, (left, top), (right, bottom), (160, 160, 160), thickness)
    boxes = found.boxes.round().clip(0, [width, height] * 2).astype(int).tolist()
    labels = found.labels.tolist()
    for (left, top, right, bottom), label in zip(boxes[::-1], labels[::-1], strict=True):
        cv2.rectangle(picture, (left, top), (right, bottom), class_colour(label), thickness)
        is_taken[top:bottom, left:right] = True

    legend_top = 0
    for label, (name, count) in enumerate(found.counts().items()):
        if count:
            tag = _tag(f"{name}: {count}", class_colour(label), text_size + 3)
            _paste(picture, tag, 0, legend_top)
            is_taken[legend_top : legend_top + tag.shape[0], : tag.shape[1]] = True
            legend_top += tag.shape[0]

    for (left, top, _, _), label, score in zip(boxes, labels, found.scores, strict=True):
        text = f"{found.class_names[label]} {score:.2f}" if with_scores else found.class_names[label]
        tag = _tag(text, class_colour(label), text_size)
        top -= tag.shape[0]
        place = is_taken[top : top + tag.shape[0], left : left + tag.shape[1]]
        if top >= 0 and place.shape == tag.shape[:2] and not place.any():
            place[:] = True
            _paste(picture, tag, left, top)
    return picture
