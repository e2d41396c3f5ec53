"""Choosing the zoom at which a model sees a frame. A model knows vehicles only at the sizes that it was trained on.

The right zoom is the one with the most very confident boxes. Costs below are in runs of the frame at a zoom of 1.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Generator, Sequence

import numpy as np

from mmdet_uav.detections import Detections

# From frames and one zoom to their detections above the model's own threshold, or more.
DetectAtZoom = Callable[[Sequence[np.ndarray], float], list[Detections]]

STEP = math.sqrt(2)
# Halving the zoom quarters the cost, so all smaller ones together cost a third of the last.
LADDER = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1)
MIN_SIDE = 64  # pixels; no smaller picture is tried
POWER = 8
# A larger zoom always finds a few more distant vehicles, and more junk. So where a frame's short side would pass this,
# a zoom's confidence has to grow as its number of pixels does.
USUAL_SIDE = 1080
# Larger zooms are not tried once there are enough sure boxes, and doubling the zoom has added too few.
ENOUGH, LEVELLING_OFF = 6, 2
FAR_AHEAD = 16  # if a zoom of 1 beats a quarter by this factor, a half is not worth trying
MARGIN = 1.3  # by which another zoom has to beat a video's present one
SURE = 1.4  # times the model's threshold: a score that junk does not reach
SETTLED = 50  # sure boxes, over a video's first frames: the part of a car that enters first may favour a wrong zoom
VIDEO_BUDGET = 0.03  # of a frame's cost, for trying other zooms


class ZoomChooser:
    def __init__(self, detect: DetectAtZoom, score_threshold: float) -> None:
        self.detect, self.score_threshold = detect, score_threshold
        self.sure_score = min(SURE * score_threshold, (1 + score_threshold) / 2)

    def confidence(self, found: Detections) -> float:
        """In units of one box that is just sure."""
        scores = found.scores[found.scores > self.score_threshold]
        return float(((scores / max(self.sure_score, 0.01)) ** POWER).sum())

    def merit(self, found: Detections, short_side: int) -> float:
        return self.confidence(found) / max(found.zoom * short_side / USUAL_SIDE, 1) ** 2

    def search(self, frames: Sequence[np.ndarray]) -> list[Detections]:
        """Each frame at its own best zoom. Frames that ask for the same zoom run together."""
        searches = dict(enumerate(self._search(min(frame.shape[:2])) for frame in frames))
        wanted = {index: next(search) for index, search in searches.items()}
        results = {}
        while wanted:
            zoom = min(wanted.values())
            indices = [index for index in wanted if wanted[index] == zoom]
            for index, found in zip(indices, self.detect([frames[index] for index in indices], zoom), strict=True):
                try:
                    wanted[index] = searches[index].send(found)
                except StopIteration as done:
                    results[index] = done.value
                    del wanted[index]
        return [results[index] for index in searches]

    def _search(self, short_side: int) -> Generator[float, Detections, Detections]:
        """Yields each zoom to try, the cheap ones first, and returns the best one's detections."""
        tried: dict[float, Detections] = {}
        smaller = latest = 0.0  # the confidences at the last two zooms
        for zoom in (zoom for zoom in LADDER if zoom == 1 or zoom * short_side >= MIN_SIDE):
            if zoom == 1 / 2 and tried and latest < ENOUGH:  # the search will reach 1 anyway
                tried[1] = yield 1
                if self.merit(tried[1], short_side) <= FAR_AHEAD * latest:
                    tried[zoom] = yield zoom
                break
            tried[zoom] = yield zoom
            smaller, latest = latest, self.confidence(tried[zoom])
            if smaller >= ENOUGH and latest < LEVELLING_OFF * smaller:
                break
        best = self._best(tried, short_side)
        if 1 not in tried:  # what that saved pays for a finer step, towards the better neighbour
            neighbours = {zoom: tried[zoom] for zoom in (best / 2, best * 2) if zoom in tried}
            between = math.sqrt(best * max(neighbours, key=lambda zoom: self.merit(tried[zoom], short_side)))
            tried[between] = yield between
        return tried[self._best(tried, short_side)]

    def _best(self, tried: dict[float, Detections], short_side: int) -> float:
        """Without a sure box at another zoom, the model's own scale stays."""
        eligible = [zoom for zoom, found in tried.items() if zoom == 1 or self.confidence(found) >= 1]
        return max(eligible, key=lambda zoom: self.merit(tried[zoom], short_side))


class ZoomFollower:
    """One video's zoom. It changes only when another has won on two frames in a row, so it does not flicker."""

    def __init__(self, chooser: ZoomChooser) -> None:
        self.chooser = chooser
        self.zoom: float | None = None  # until enough vehicles have been seen
        self._votes: defaultdict[float, float] = defaultdict(float)
        self._credit = 0.0
        self._turn = 0
        self._challenger: float | None = None

    def detect(self, frames: Sequence[np.ndarray]) -> list[Detections]:
        """For the video's next frames."""
        if self.zoom is None:
            results = self.chooser.search(frames)
            for found in results:
                self._votes[found.zoom] += self.chooser.confidence(found)
            if max(self._votes.values()) >= SETTLED:
                self.zoom = max(self._votes, key=self._votes.__getitem__)
            return results
        results = self.chooser.detect(frames, self.zoom)
        self._credit += VIDEO_BUDGET * len(frames) * self.zoom**2
        self._try_another_zoom(frames[-1], results[-1])
        return results

    def _try_another_zoom(self, frame: np.ndarray, present: Detections) -> None:
        zoom, short_side = present.zoom, min(frame.shape[:2])
        others = [zoom * factor for factor in (STEP, 1 / STEP, 1 / 2, 1 / 4)]
        others = [min(other, 1) for other in others if other < 1.01 and other * short_side >= MIN_SIDE]
        if not others or (self._challenger is None and self._credit < others[self._turn % len(others)] ** 2):
            return
        other = self._challenger or others[self._turn % len(others)]
        self._credit -= other**2
        [found] = self.chooser.detect([frame], other)
        merit, present_merit = (self.chooser.merit(each, short_side) for each in (found, present))
        if self.chooser.confidence(found) < 1 or merit <= MARGIN * present_merit:
            self._challenger, self._turn = None, self._turn + 1
        elif self._challenger is None:
            self._challenger = other
        else:
            self.zoom, self._challenger, self._credit = other, None, 0.0


def format_zooms(zooms: Collection[float]) -> str:
    low, high = (f"{zoom:.2g}" for zoom in (min(zooms), max(zooms)))
    return f"zoom {low}" if low == high else f"zoom {low} to {high}"
