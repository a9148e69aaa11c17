"""What stands on the road in one cloud, before and after the network has named some of it."""

import numpy as np

from msgrid_ros.obstacles.carrier import LARGEST_M, find_carrier
from msgrid_ros.obstacles.ceiling import headroom
from msgrid_ros.obstacles.cells import HEIGHT, LOWEST_M, inside, sort_into_cells
from msgrid_ros.obstacles.fitting import fit_boxes
from msgrid_ros.obstacles.haze import find_haze
from msgrid_ros.obstacles.memory import Memories
from msgrid_ros.obstacles.things import LAYER_M, LAYERS, join
from msgrid_ros.road import Ground
from msgrid_ros.road.cells import MIN_POINTS
from msgrid_ros.runtime import jit

LEAST_CLEARANCE_M = 2.0
"""The headroom of a car park."""
HOUSING_M = 0.1
"""From a sensor's middle to its top."""
MARGIN_M = 0.2
"""A named box explains the points this close to it: mirrors, swinging arms, and its own error."""
BLINDING_M = 10.0
"""Drops this near a sensor are dense enough to mislead the network. Farther away it keeps them,
because the few points of a distant car look the same."""


def usual_clearance(sensor_height: float) -> float:
    """A vehicle is at least as high as its sensor. One that is higher still stands on a pole."""
    carried = sensor_height <= LARGEST_M[2]
    return max(LEAST_CLEARANCE_M, sensor_height + HOUSING_M if carried else 0)


class Surroundings:
    """The points that stand on a `Ground`. Everything here is in its levelled frame."""

    def __init__(
        self, ground: Ground, clearance: float | None = None, memories: Memories | None = None
    ) -> None:
        sensor_height = float(ground.sensors[:, 2].max())
        self._ground, self._clearance = ground, clearance or usual_clearance(sensor_height)
        highest = max(self._clearance, LAYERS * LAYER_M)
        self._cells = cells = sort_into_cells(ground.levelled, _road_heights(ground), highest)
        self._haze = find_haze(cells, ground.levelled, ground.sensors)
        self._carrier = find_carrier(cells, self._haze, ground, memories or Memories())
        self._headroom = headroom(cells, sensor_height)

    def network_input(self) -> np.ndarray:
        """`Ground.points` without the carrier, near drops and a ceiling."""
        ground, drops = self._ground, np.flatnonzero(self._haze)
        unwanted = np.flatnonzero(self._carrier)
        if len(drops):
            offsets = self._cells.points[drops, None, :2] - ground.sensors[:, :2]
            near = (np.linalg.norm(offsets, axis=2) < BLINDING_M).any(axis=1)
            unwanted = np.concatenate((unwanted, drops[near]))
        if self._headroom == np.inf and not len(unwanted):
            return ground.points
        gone = np.zeros(len(ground.road), bool)
        gone[self._cells.indices[unwanted]] = True
        return _without(ground.points, ground.indices, gone, self._headroom)

    def obstacles(self, named: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(M, 9) boxes for all that the `named` boxes leave out, and `Detections.occupied`."""
        cells = self._cells
        heights, solid = cells.points[:, HEIGHT], ~self._carrier
        if self._headroom < np.inf:
            solid &= heights <= max(self._headroom, self._clearance)
        explained = solid & inside(cells, named, MARGIN_M)
        loose = solid & ~(explained | self._haze)
        things = join(cells, loose, self._clearance, MIN_POINTS)
        boxes, held = fit_boxes(cells, things, loose, self._ground.sensors)
        occupied = _in_input_order(held | explained, cells.indices, len(self._ground.road))
        return boxes[np.argsort(np.hypot(boxes[:, 0], boxes[:, 1]))], occupied


def _road_heights(ground: Ground) -> tuple[float, float]:
    """The heights at which a point is no obstacle.

    Where no ground is seen, the road may fall away, so what lies under it is a thing too. And if
    even its height is a guess, a filter has taken all the ground, and has left only things.
    """
    if ground.mounting.measured:
        return -np.inf, LOWEST_M
    return (0.0, 0.0) if ground.guessed else (-LOWEST_M, LOWEST_M)


@jit.serial
def _without(points: np.ndarray, indices: np.ndarray, gone: np.ndarray, top: float) -> np.ndarray:
    kept, count = np.empty_like(points), np.uint32(0)
    for n, i in enumerate(indices):
        for column in range(7):
            kept[count, column] = points[n, column]
        count = np.uint32(count + (points[n, HEIGHT] < top and not gone[i]))
    return kept[:count]


@jit.serial
def _in_input_order(flags: np.ndarray, indices: np.ndarray, size: int) -> np.ndarray:
    ordered = np.zeros(size, np.bool_)
    for n, i in enumerate(indices):
        ordered[i] = flags[n]
    return ordered
