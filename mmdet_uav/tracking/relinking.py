"""Knowing a vehicle again after a bridge, a tree or a long wait, by where it should be by then."""

import math
from collections.abc import Sequence

import numpy as np

from mmdet_uav.tracking.vehicle import Sighting, Vehicle, fit_velocity

MAX_HIDDEN_SECONDS = 6.0
MAX_WAITING_SECONDS = 120.0  # for a vehicle that stood still, as at a light
MAX_LEAVING_SECONDS = 1.0  # for one that was driving out of the frame
STANDING = 0.3  # of its size a second
# How far off the expected place it may come back: in its sizes, and as shares of the way that it should have gone.
SLACK, SLACK_ALONG, SLACK_ACROSS = 0.7, 0.4, 0.12
MAX_SIZE_RATIO = 1.7


class LostVehicle:
    def __init__(self, vehicle: Vehicle) -> None:
        self.vehicle, self.velocity = vehicle, fit_velocity(vehicle.recent)
        self.place = np.array(vehicle.recent[-1][1:3])
        self.is_standing = math.hypot(*self.velocity) < STANDING * vehicle.size
        is_leaving = vehicle.was_seen_whole and not vehicle.recent[-1].is_whole
        while_moving = MAX_LEAVING_SECONDS if is_leaving else MAX_HIDDEN_SECONDS
        self.deadline = vehicle.last_time + (MAX_WAITING_SECONDS if self.is_standing else while_moving)

    def mismatch(self, newcomer: Sequence[Sighting], velocity: np.ndarray) -> float:
        """Under 1, the newcomer may be this vehicle."""
        size, hidden = self.vehicle.size, newcomer[0].time - self.vehicle.last_time
        offset = np.array(newcomer[0][1:3]) - self.place
        if hidden <= 0 or not 1 / MAX_SIZE_RATIO < max(each.size for each in newcomer) / size < MAX_SIZE_RATIO:
            return math.inf
        speed = math.hypot(*self.velocity)
        if self.is_standing:  # it may have set off unseen, but only just
            setting_off = velocity * min(hidden, 1) / 2
            return min(math.hypot(*offset), math.hypot(*(offset - setting_off))) / (SLACK * size)
        if velocity @ self.velocity < -STANDING * size * speed:  # oncoming traffic
            return math.inf
        heading, way = self.velocity / speed, speed * hidden
        along, across = offset @ heading - way, offset[0] * heading[1] - offset[1] * heading[0]
        return math.hypot(
            along / (1.5 * SLACK * size + SLACK_ALONG * way), across / (SLACK * size + SLACK_ACROSS * way)
        )
