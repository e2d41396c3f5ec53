"""Cutting a frame that is too large to run whole."""

import math
from itertools import pairwise, product
from typing import NamedTuple

ALIGNMENT = 32  # tiles start on the coarsest map's grid, so they see what the whole frame would
OVERLAP = 256  # a vehicle up to this size is whole in the tile that owns its centre
SLACK = 16  # both tiles report a vehicle centred this near a seam, and NMS keeps one; so none falls between them


class Span(NamedTuple):
    """A tile along one axis, and the part of it in which it answers for boxes' centres."""

    start: int
    stop: int
    owns_from: float
    owns_to: float


def _spans(length: int, most: int) -> list[Span]:
    if length <= most:
        return [Span(0, length, -math.inf, math.inf)]
    overlap = min(OVERLAP, most // 2)
    longest_step = (most - overlap) // ALIGNMENT * ALIGNMENT
    count = math.ceil((length - overlap) / longest_step)
    step = math.ceil((length - overlap) / count / ALIGNMENT) * ALIGNMENT
    starts = range(0, length - overlap, step)
    seams = [-math.inf, *(start + overlap / 2 for start in starts[1:]), math.inf]
    return [
        Span(start, min(start + step + overlap, length), before - SLACK, after + SLACK)
        for start, (before, after) in zip(starts, pairwise(seams), strict=True)
    ]


def tiles(size: tuple[int, int], most: tuple[int, int]) -> list[tuple[Span, Span]]:
    """The fewest (across, down) tiles, none larger than `most`, that cover a (width, height)."""
    return list(product(_spans(size[0], most[0]), _spans(size[1], most[1])))
