"""One vehicle's passage: its class, its motion, the lines that it crossed and its speed. Its memory is bounded."""

import math
from collections import deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from mmdet_uav.tracking.geometry import Line, transform_points

VELOCITY_SECONDS = 1.0
CROSSING_MARGIN = 0.3  # of the vehicle's size: how far from a line it has to be to count as on one side
END_SIGHTINGS, END_MARGIN = 4, 0.02  # the same for the mean of a track's first or last sightings
MIN_SPEED_SECONDS = 0.5


class Sighting(NamedTuple):
    time: float
    x: float  # of the box's centre, on the ground
    y: float
    size: float  # the root of the box's area
    label: int
    score: float
    is_whole: bool  # the frame's edge does not cut the box


class Crossing(NamedTuple):
    line: str
    direction: str  # forward or backward
    time: float


def fit_velocity(sightings: Sequence[Sighting]) -> np.ndarray:
    """In ground pixels a second. Boxes that something cuts have false centres, so the larger ones are used."""
    table = np.array([each[:4] for each in sightings])
    table = table[table[:, 3] >= 0.85 * np.median(table[:, 3])]
    times = table[:, 0] - table[:, 0].mean()
    return times @ table[:, 1:3] / max(times @ times, 1e-9)


class _LineWatch:
    """A passage counts once the vehicle is clear of the line, so one that waits on it and jitters counts once.

    Where a track begins or ends close to the line, the mean of a few sightings tells its side.
    """

    def __init__(self, line: Line) -> None:
        self.line = line
        self.side = 0  # -1 left, 1 right; 0 until the vehicle has been clear of the line
        self.is_clear = False  # of the line, at its last sighting
        self.first_distances: list[float] = []
        self.last_distances: deque[float] = deque(maxlen=END_SIGHTINGS)
        self.last = 0.0, 0.0  # along and time
        self.passed_at = math.nan, math.nan  # along and time, when its centre last went over

    def update(self, sighting: Sighting, size: float) -> Crossing | None:
        along, distance = self.line.locate(sighting.x, sighting.y)
        if self.last_distances and (self.last_distances[-1] > 0) != (distance > 0):
            share = self.last_distances[-1] / (self.last_distances[-1] - distance)
            last_along, last_time = self.last
            self.passed_at = last_along + share * (along - last_along), last_time + share * (sighting.time - last_time)
        self.last = along, sighting.time
        self.last_distances.append(distance)
        if len(self.first_distances) < END_SIGHTINGS:
            self.first_distances.append(distance)
        self.is_clear = abs(distance) >= CROSSING_MARGIN * size and not self._has_jumped(size)
        if not self.is_clear:
            return None
        self.side = self.side or _mean_side(self.first_distances, size)
        return self._move_to(1 if distance > 0 else -1)

    def _has_jumped(self, size: float) -> bool:
        """A false box beside a standing vehicle may be taken for it. So a sudden jump waits for the next sighting."""
        if len(self.last_distances) < 3:
            return False
        *_, first, second, third = self.last_distances
        return abs(third - second) > max(3 * abs(second - first), CROSSING_MARGIN * size)

    def finish(self, size: float) -> Crossing | None:
        return self._move_to(_mean_side(self.last_distances, size)) if self.side and not self.is_clear else None

    def _move_to(self, side: int) -> Crossing | None:
        side_before, self.side = self.side, side
        if side_before == -side and 0 <= self.passed_at[0] <= 1:
            return Crossing(self.line.name, "forward" if side > 0 else "backward", self.passed_at[1])
        return None


def _mean_side(distances: Sequence[float], size: float) -> int:
    mean = sum(distances) / len(distances)
    return 0 if abs(mean) < END_MARGIN * size else 1 if mean > 0 else -1


class _Odometer:
    """Adds up straight legs of about a vehicle's size, so that the jitter of boxes is not taken for travel."""

    def __init__(self, to_metres: np.ndarray) -> None:
        self.to_metres = to_metres
        self.metres = 0.0
        self.first: Sighting | None = None

    def update(self, sighting: Sighting) -> None:
        if self.first is None:
            self.first = self.corner = sighting
        self.last = sighting
        if math.dist(self.corner[1:3], sighting[1:3]) > 2 * sighting.size:
            self.metres += self._last_leg()
            self.corner = sighting

    def _last_leg(self) -> float:
        return math.dist(*transform_points(self.to_metres, np.array([self.corner[1:3], self.last[1:3]])))

    def kilometres_per_hour(self) -> float | None:
        if self.first is None or self.last.time - self.first.time < MIN_SPEED_SECONDS:
            return None
        return 3.6 * (self.metres + self._last_leg()) / (self.last.time - self.first.time)


class Vehicle:
    """`crossings` grows as it passes lines. Its class is the one with the highest summed score."""

    def __init__(
        self, number: int, class_names: Sequence[str], lines: Sequence[Line], to_metres: np.ndarray | None
    ) -> None:
        self.id, self._class_names = number, class_names
        self.first_time = self.last_time = math.nan
        self.crossings: list[Crossing] = []
        self.recent: deque[Sighting] = deque()
        self.size = 0.0  # a running mean
        self.was_seen_whole = False
        self._votes = [0.0] * len(class_names)
        self._watches = [_LineWatch(line) for line in lines]
        self._odometer = None if to_metres is None else _Odometer(to_metres)

    def __repr__(self) -> str:
        return (
            f"Vehicle({self.id}, {self.class_name}, {self.first_time:.1f} to {self.last_time:.1f} s, {self.crossings})"
        )

    @property
    def label(self) -> int:
        return self._votes.index(max(self._votes))

    @property
    def class_name(self) -> str:
        return self._class_names[self.label]

    @property
    def speed(self) -> float | None:
        """The mean in km/h, waits included. None without a scale, or if it was not seen whole for long enough."""
        return self._odometer.kilometres_per_hour() if self._odometer else None

    def add(self, sighting: Sighting) -> list[Crossing]:
        """Returns the crossings that this completes."""
        if not self.recent:
            self.first_time, self.size = sighting.time, sighting.size
        self.last_time = sighting.time
        self.size += 0.05 * (sighting.size - self.size)
        self.was_seen_whole |= sighting.is_whole
        self._votes[sighting.label] += sighting.score
        self.recent.append(sighting)
        while len(self.recent) > 3 and sighting.time - self.recent[0].time > VELOCITY_SECONDS:
            self.recent.popleft()
        if self._odometer and sighting.is_whole and sighting.size > 0.85 * self.size:
            self._odometer.update(sighting)
        return self._record(watch.update(sighting, self.size) for watch in self._watches)

    def finish(self) -> list[Crossing]:
        """Returns the crossings of lines that it had only just passed when it was last seen."""
        return self._record(watch.finish(self.size) for watch in self._watches)

    def _record(self, results: Iterable[Crossing | None]) -> list[Crossing]:
        if crossings := list(filter(None, results)):
            self.crossings = sorted(self.crossings + crossings, key=lambda crossing: crossing.time)
        return crossings
