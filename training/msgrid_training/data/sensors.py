"""The LiDARs that training scenes are seen through, and what spoils their clouds."""

from typing import NamedTuple

import numpy as np

from msgrid_ros.runtime import jit

_EVEN_DEG = (
    # beams, lowest, highest
    (16, -15, 15),
    (32, -30.7, 10.7),
    (32, -30.7, 10.7),
    (32, -16, 15),
    (32, -22.5, 22.5),
    (64, -16.6, 16.6),
    (64, -22.5, 22.5),
    (128, -22.5, 22.5),
    (96, -45, 22.5),
)
_HEIGHTS_M = {
    (0.4, 1.0): 0.13,
    (1.0, 1.6): 0.08,
    (1.6, 2.3): 0.57,
    (2.3, 3.5): 0.08,
    (3.5, 8): 0.14,
}
"""With their chances: robots and bumpers, roofs of cars and of trucks, and poles."""
_AIMED_AT_M = 25.0
"""A sensor on a pole is pitched down to look at the road this far away."""
POLE_M = 3.0


class Pattern(NamedTuple):
    """A sensor's rays, in C columns of B beams. Angles are in radians."""

    bearings: np.ndarray
    """(C,), evenly spaced and rising."""
    elevations: np.ndarray
    """(B,), rising."""
    wobble: np.ndarray
    """(C,): what each column adds to the elevations, as a solid-state sensor's mirror does."""

    def rays(self) -> np.ndarray:
        """(C, B, 3) unit vectors."""
        rise = (self.elevations + self.wobble[:, None]).astype(np.float32)
        level, bearings = np.cos(rise), self.bearings[:, None].astype(np.float32)
        return np.stack((level * np.cos(bearings), level * np.sin(bearings), np.sin(rise)), axis=2)

    def look(
        self, points: np.ndarray, radii: np.ndarray, depths: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Scan a surface that is given as (N, 3) points, each a patch with (N, 2) half sizes.

        Lowers the (C, B) `depths` where a patch is nearer. Returns the (C, B) points that stop the
        rays, or -1, and for each point the flat index of the nearest ray.
        """
        x, y, z = points.T.copy()
        level, step = np.sqrt(x * x + y * y), float(self.bearings[1] - self.bearings[0])
        columns = (np.arctan2(y, x) - float(self.bearings[0])) % (2 * np.pi) / step
        ranges = np.sqrt(level * level + z * z)
        patches = columns, np.arctan2(z, level), ranges, radii
        return _splat(*patches, step, self.elevations, self.wobble, depths)


@jit.serial
def _splat(
    columns: np.ndarray,
    rises: np.ndarray,
    ranges: np.ndarray,
    radii: np.ndarray,
    step: float,
    elevations: np.ndarray,
    wobble: np.ndarray,
    depths: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    width, beams = depths.shape
    hits, nearest = np.full(depths.shape, -1, np.int32), np.empty(len(ranges), np.int32)
    b = 0
    for n in range(len(ranges)):
        column = min(int(columns[n] + 0.5), width - 1)
        rise, far = rises[n] - wobble[column], max(ranges[n], 0.1)
        wide, tall = radii[n, 0] / (far * step), radii[n, 1] / far
        while b > 0 and elevations[b - 1] >= rise - tall:  # neighbours in a scan share a beam
            b -= 1
        while b < beams and elevations[b] < rise - tall:
            b += 1
        nearest[n] = column * beams + min(b, beams - 1)
        first, last = (
            max(int(np.ceil(columns[n] - wide)), 0),
            min(int(columns[n] + wide), width - 1),
        )
        for beam in range(b, beams):
            if elevations[beam] > rise + tall:
                break
            for c in range(first, last + 1):
                if far < depths[c, beam]:
                    depths[c, beam], hits[c, beam] = far, n
    return hits, nearest


def spinning(view: tuple[float, float], step_deg: float, elevations: np.ndarray) -> Pattern:
    """Between two bearings."""
    bearings = np.arange(*view, np.radians(step_deg))
    return Pattern(bearings, np.sort(elevations).astype(float), np.zeros(len(bearings)))


def draw_height(rng: np.random.Generator) -> float:
    band = rng.choice(len(_HEIGHTS_M), p=list(_HEIGHTS_M.values()))
    return rng.uniform(*list(_HEIGHTS_M)[band])


def draw_pattern(view: tuple[float, float], height: float, rng: np.random.Generator) -> Pattern:
    """Evenly spaced beams, beams that crowd round the horizon, or a solid-state sensor's."""
    kind = rng.choice(["even", "uneven", "solid"], p=[0.4, 0.42, 0.18])
    if kind == "even":
        beams, lowest, highest = _EVEN_DEG[rng.integers(len(_EVEN_DEG))]
        degrees = np.linspace(lowest, highest, beams)
    elif kind == "uneven":
        across = np.linspace(-1, 0.8, rng.choice([32, 40, 40, 64, 96]))
        degrees = rng.uniform(5, 8) * across + 18 * across**5 - rng.uniform(0.5, 2)
    else:
        degrees = np.arange(-rng.uniform(12, 20), rng.uniform(6, 13), rng.uniform(0.22, 0.45))
    pitch = np.arctan(height / _AIMED_AT_M) * (height > POLE_M) + rng.normal(0, 0.008)
    step_deg = float(rng.choice([0.18, 0.2, 0.2, 0.33, 0.35]))
    pattern = spinning(view, step_deg, np.radians(degrees) - pitch)
    # A spinning sensor that is not quite level rises and falls once in a turn.
    waves, swing = (rng.uniform(10, 200), 0.006) if kind == "solid" else (1, 0.015)
    phases = waves * pattern.bearings + rng.uniform(0, 2 * np.pi)
    return pattern._replace(wobble=rng.uniform(0, swing) * np.sin(phases))


def add_range_noise(points: np.ndarray, deviation_m: float, rng: np.random.Generator) -> np.ndarray:
    ranges = np.sqrt(np.einsum("ij,ij->i", points, points)).clip(min=0.5)
    return (
        points * (1 + deviation_m * rng.standard_normal(len(points), np.float32) / ranges)[:, None]
    )


def add_rain(points: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """This share of the rays returns early, from a drop."""
    early = rng.random(len(points)) < share
    return (
        points * np.where(early, rng.uniform(0.05, 1, len(points)), 1).astype(np.float32)[:, None]
    )


def add_ghost(points: np.ndarray, shift_m: float, rng: np.random.Generator) -> np.ndarray:
    """Points move by up to this much, as when sensors are merged that fired at different times.

    A few sensors give a few outlines. Those that scan to and fro give a smear, and fewer points.
    """
    shifts = rng.uniform(-0.5, 0.5, (rng.choice([2, 2, 4, 64]), 3)) * (shift_m, shift_m, 0.12)
    if len(shifts) > 2:
        points = points.compress(rng.random(len(points)) < rng.uniform(0.3, 1), axis=0)
    return points + shifts.astype(np.float32)[rng.integers(len(shifts), size=len(points))]


def downsample(points: np.ndarray, cell_m: float) -> np.ndarray:
    """The mean of the points in each cube, as PCL's voxel grid filter gives."""
    cells = np.floor(points / cell_m).astype(np.int64) @ (1 << 40, 1 << 20, 1)
    _, rows, counts = np.unique(cells, return_inverse=True, return_counts=True)
    sums = np.column_stack([np.bincount(rows, column) for column in points.T])
    return (sums / counts[:, None]).astype(np.float32)
