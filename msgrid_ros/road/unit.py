"""Clouds in feet. Such a cloud looks like one in metres from a pole, with no vehicle in it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from msgrid_ros.errors import MsgridError
from msgrid_ros.road.agreement import MANY, MAX_LEAD
from msgrid_ros.road.view import View

FOOT_M, LOWEST_CARRIED_M = 0.3048, 0.8
"""A cloud is suspected of being in feet if its sensor would then be at least this high."""
CHECK_EVERY = 20
"""A check runs the network a second time. So after this many clouds, one in as many is checked."""
SHORTEST_CAR_M = 3.0
"""Anything smaller may be a tree or a mast that was shrunk."""


class UnitCheck:
    """Watches one sensor's clouds until their vehicles show that they are in metres.

    Clouds vote, as for the ground. While feet lead, clouds without any vehicle are refused too.
    """

    def __init__(self, known: bool) -> None:
        self._metres, self._lead, self._clouds = known, 0, 0

    def check(self, view: View, sure: np.ndarray, detect: Callable[[View], np.ndarray]) -> None:
        """Raise `MsgridError` for a cloud in feet. `detect` gives a view's `sure` boxes."""
        height = view.mounting.sensor_height * FOOT_M
        if self._metres or height < LOWEST_CARRIED_M:
            return
        self._clouds += 1
        early = self._clouds <= CHECK_EVERY
        if not (early or self._lead) and self._clouds % CHECK_EVERY:
            return
        mounting = replace(view.mounting, sensor=(0.0, 0.0, 0.0), height=height)
        shrunk = View(view.points * np.float32(FOOT_M), mounting, view.slope, np.zeros((1, 3)))
        in_metres, in_feet = _count_vehicles(sure), _count_vehicles(detect(shrunk))
        self._metres, feet = in_metres > 2 * in_feet + 1, in_feet > max(in_metres, 1)
        self._lead = min(self._lead + 1, MAX_LEAD) if feet else max(self._lead - 1, 0)
        if (feet and early) or (self._lead >= MANY and not self._metres):
            raise MsgridError(
                "the cloud is not in metres: its cars have their sizes in feet. "
                "If it is in metres after all, set height"
            )


def _count_vehicles(boxes: np.ndarray) -> int:
    return int((boxes[:, 3] > SHORTEST_CAR_M).sum())
