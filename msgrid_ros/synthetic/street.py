"""The street: its ground, and what stands on it at a given time.

It runs along x without end. The carrier starts at the origin and keeps to the middle of its lane.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from msgrid_ros.synthetic.shapes import PLASTER, shape
from msgrid_ros.synthetic.solids import Material, Solid, block

SPEED_M_S = 8.0
REACH_M = 75.0
"""Things exist this far ahead of the carrier and behind it."""
KERBS_M = (-5.0, 8.0)
KERB_HEIGHT_M = 0.12
LANE_M = 1.8
"""Half the width of the carrier's lane."""
ASPHALT, PAVING = Material(0.22), Material(0.32)


class Placed(NamedTuple):
    """One thing standing on the street."""

    kind: str
    """car, saloon, van, truck, pedestrian, cyclist; or tree, pole, building, wall."""
    x: float
    y: float
    yaw_deg: float = 0.0
    size: tuple[float, float, float] | None = None
    """Length, width and height; by default the usual ones."""


@dataclass(frozen=True)
class Street:
    """The scene. Its defaults make a busy street that climbs a hill."""

    grade_deg: float = 5.0
    """The hill's slope; negative if it falls."""
    hill_m: tuple[float, float] = (22.0, 70.0)
    """Where the hill starts and ends along x. The grade changes sharply at both."""
    bank_deg: float = 0.0
    """Outside the carrier's lane, the ground rises to the left and falls to the right by this."""
    traffic: bool = True
    scenery: bool = True
    objects: tuple[Placed, ...] = ()
    """Further things. Traffic makes room for them."""
    ceiling_m: float | None = None
    """The height of a roof over the whole street."""

    def height(self, x: float, y: float) -> float:
        """The height of the ground, kerbs aside."""
        along = min(max(x, self.hill_m[0]), self.hill_m[1]) - self.hill_m[0]
        across = y - min(max(y, -LANE_M), LANE_M)
        return float(np.tan(np.radians((self.grade_deg, self.bank_deg))) @ (along, across))

    def pose(self, x: float, y: float, yaw_deg: float = 0.0, upright: bool = False) -> np.ndarray:
        """The 4 × 4 pose of something standing at x, y, tilted with the ground unless upright."""
        rise_x = self.height(x + 1, y) - self.height(x - 1, y)
        rise_y = self.height(x, y + 0.5) - self.height(x, y - 0.5)
        slope = np.zeros(2) if upright else np.array((rise_x / 2, rise_y))
        heading = np.array((np.cos(np.radians(yaw_deg)), np.sin(np.radians(yaw_deg))))
        ahead, up = np.append(heading, slope @ heading), np.append(-slope, 1)
        axes = np.column_stack((ahead, np.cross(up, ahead), up))
        pose = np.eye(4)
        pose[:3, :3] = axes / np.linalg.norm(axes, axis=0)
        pose[:3, 3] = x, y, self.height(x, y) + _kerb(y)
        return pose

    def slabs(self, around: float, base: float, material: Material | None = None) -> list[Solid]:
        """Flat pieces, a metre thick, whose tops lie `base` above the ground near x = `around`."""
        low, high = around - 2 * REACH_M, around + 2 * REACH_M
        xs = sorted({low, high, *(x for x in self.hill_m if low < x < high)})
        ys = (-2 * REACH_M, KERBS_M[0], -LANE_M, LANE_M, KERBS_M[1], 2 * REACH_M)
        slabs = []
        for (x0, x1), (y0, y1) in product(pairwise(xs), pairwise(ys)):
            kerb, z = _kerb((y0 + y1) / 2), self.height(x0, y0)
            rise_x, rise_y = self.height(x1, y0) - z, self.height(x0, y1) - z
            shear = np.diag((x1 - x0, y1 - y0, 1.0, 1.0))
            shear[2, :2], shear[:3, 3] = (rise_x, rise_y), (x0, y0, z + kerb + base)
            unit = block((0, 0, -1), (1, 1, 0), material or (PAVING if kerb else ASPHALT))
            slabs.append(unit.moved(shear, np.linalg.inv(shear)))
        return slabs

    def roof(self, around: float) -> list[Solid]:
        """The ceiling's pieces, if there is one."""
        return [] if self.ceiling_m is None else self.slabs(around, self.ceiling_m + 1, PLASTER)

    def things(self, seed: int, time: float) -> list[Placed]:
        """Everything near the carrier after `time` seconds."""
        rows = TRAFFIC * self.traffic + SCENERY * self.scenery
        drawn = (thing for row in rows for thing in row.things(seed, time))
        return [*self.objects, *(t for t in drawn if not any(_near(t, o) for o in self.objects))]


def _kerb(y: float) -> float:
    return 0.0 if KERBS_M[0] < y < KERBS_M[1] else KERB_HEIGHT_M


def _near(first: Placed, second: Placed) -> bool:
    """Whether two things' footprints, squared to the street, come within a quarter metre."""
    reach = np.full(2, 0.25)
    for thing in (first, second):
        length, width, _ = thing.size or shape(thing.kind).size
        cos, sin = np.abs((np.cos(np.radians(thing.yaw_deg)), np.sin(np.radians(thing.yaw_deg))))
        reach += (length * cos + width * sin) / 2, (length * sin + width * cos) / 2
    return bool((np.abs((first.x - second.x, first.y - second.y)) < reach).all())


class Row(NamedTuple):
    """An endless line of evenly spaced places along the street, moving as one."""

    y: float
    first_m: float
    spacing_m: float
    kinds: tuple[str | None, ...]
    """Taken in turn; None leaves a gap."""
    speed_m_s: float = 0.0
    yaw_deg: float = 0.0
    yaw_spread_deg: float = 2.0

    def things(self, seed: int, time: float) -> Iterator[Placed]:
        """Those near the carrier. Each keeps its look and its place in the row over time."""
        start = self.first_m + self.speed_m_s * time
        ends = (SPEED_M_S * time - start + np.array((-REACH_M, REACH_M))) / self.spacing_m
        for place in range(*np.ceil(ends).astype(int)):
            if kind := self.kinds[place % len(self.kinds)]:
                rng = np.random.default_rng([n % 2**32 for n in (seed, place, round(10 * self.y))])
                dx, dy, turn, *growth = rng.uniform(-1, 1, 6)
                length, width, height = shape(kind).size * (
                    1 + np.multiply(growth, (0.07, 0.03, 0.04))
                )
                x = start + (place + 0.08 * dx) * self.spacing_m
                yaw = self.yaw_deg + turn * self.yaw_spread_deg
                yield Placed(kind, x, self.y + 0.1 * dy, yaw, (length, width, height))


TRAFFIC = (
    Row(-3.9, 2.0, 7.0, (None, "car", None, "saloon", "car", None, "van", "car")),
    Row(6.9, 0.0, 7.5, ("saloon", None, "car", None, "car", "van", None), yaw_deg=180),
    Row(3.5, 11.0, 21.0, ("car", "saloon", "truck", None, "car"), -7.0, 180, 1),
    Row(0.0, 0.0, 17.0, (None, None, "saloon", None, None, "car"), SPEED_M_S, 0, 1),
    Row(-2.0, 13.0, 34.0, ("cyclist",), 4.0),
    Row(-6.2, 5.0, 13.0, ("pedestrian", "pedestrian", None), 1.3, 0, 25),
    Row(9.3, 9.0, 11.0, ("pedestrian", None, "pedestrian"), -1.2, 180, 25),
)
SCENERY = (
    Row(-5.4, 15.0, 25.0, ("pole",)),
    Row(8.4, 4.0, 25.0, ("pole",)),
    Row(-8.0, 0.0, 12.0, ("tree", None, "tree"), yaw_spread_deg=180),
    Row(11.0, 6.0, 14.0, ("tree", "tree", None), yaw_spread_deg=180),
    Row(-14.5, 3.0, 18.0, ("building", "building", None, "building")),
    Row(17.5, -5.0, 18.0, ("building", None, "building", "building", "building")),
)
