"""The ground that the clouds of one sensor have agreed on."""

from collections import defaultdict

import numpy as np

from msgrid_ros.road.choice import same_ground
from msgrid_ros.road.readings import Reading
from msgrid_ros.road.sight import Sight
from msgrid_ros.road.viewpoint import SAME_PLACE_M

MANY = 3
"""The ground is settled once this many more clouds have agreed with it than have not."""
MAX_LEAD = 50
"""The lead stops growing here, so a sensor that was really moved is learned again in 5 s."""


class Agreement:
    """A majority vote: each cloud adds to the lead of the ground so far, or takes from it."""

    def __init__(self) -> None:
        self.lead = 0
        self.seen = False
        """Whether the ground itself was seen, and not only the feet of things."""
        self._plane, self._viewpoint, self._located = np.zeros(4), np.zeros(3), False
        self._heights: defaultdict[float, float] = defaultdict(float)

    @property
    def settled(self) -> bool:
        return self.lead >= MANY

    @property
    def usual_height(self) -> float:
        """The sensor's, in most of the clouds that agreed. The last one's may be off at a crest."""
        return max(self._heights, key=self._heights.__getitem__)

    def plane(self, sight: Sight) -> np.ndarray | None:
        """The agreed ground, relative to a cloud's viewpoint."""
        if not self.lead:
            return None
        moved = sight.viewpoint - self._viewpoint
        if self._located and sight.located and np.linalg.norm(moved) > SAME_PLACE_M:
            return self._plane  # the frame is fixed to the world, and the sensor drives through it
        return np.append(self._plane[:3], self._plane[3] + self._plane[:3] @ moved)

    def count_height(self, reading: Reading, weight: float) -> None:
        self._heights[round(float(reading.plane[3]), 1)] += weight

    def vote(self, sight: Sight, reading: Reading) -> None:
        if self.seen and not reading.seen:
            return
        agreed = self.plane(sight)
        if agreed is None or not same_ground(agreed, reading.plane):
            self.lead = max(self.lead - 1, 0)
            if self.lead:
                return
            self._heights.clear()
        self.count_height(reading, 1)
        self.lead, self.seen = min(self.lead + 1, MAX_LEAD), reading.seen
        self._plane, self._viewpoint, self._located = reading.plane, sight.viewpoint, sight.located
