"""Rain, snow, spray and dust: returns that are far apart for this sensor, and hide nothing.

A surface stops neighbouring rays at neighbouring places, and casts a shadow. A point that shows
either sign is solid. So is a pole or a fence, whose few points are one above another. Unless many
clear drops around the sensor show that the air is wet, those are the only ones.
"""

from typing import Any

import numpy as np

from msgrid_ros.obstacles.cells import HEIGHT, Cells, X, Y, Z
from msgrid_ros.obstacles.thin import thin_things
from msgrid_ros.road.cells import SIZE, cell_of
from msgrid_ros.road.polar import quarter_turns
from msgrid_ros.runtime import jit
from msgrid_ros.runtime.threads import share, spread, workers

F: Any = np.float32

REACH_M = 30.0
"""Drops are too faint to return a pulse from farther away."""
CLEAR_M = 12.0
"""A drop is a clear one within this range, if no surface is in its cell or beside it."""
WET_DROPS, WET_SHARE = 20, 1e-3
"""The air is wet if there are so many, and they are this share of the cloud. Dry scans have stray
returns too, up to nearly this share."""
OPEN_AIR_M = (0.55, 2.0)
"""They are counted at these heights: above the grass, and under the leaves."""
CROWD, FEW_DROPS = 40, 4
"""A cell with so many points needs no test, if the cells around it hold fewer drops than this."""
POLE_POINTS = 3
PLUMB_M, NEAR_M = 0.04, 5.0
"""Two points that are this close, seen from above, are one above the other. Within the second
range, drops are so dense that this happens by chance."""
SPACINGS = 2.0
"""A point on a surface has two others within this many times the cloud's median for that."""
DEPTH_M = 0.1
"""Along the ray they may always be this far off, which allows for range noise."""
DOWNSAMPLED_M = 0.12
"""A cloud whose points are all this far apart has lost what tells a surface from drops."""
CUBE_M, CUBE_POINTS, DENSE_SHARE = 0.3, 15, 0.05
"""It has under this share of its near points in cubes of this size that hold more than so many."""
SOLID_SHARE = 0.4
"""Where fewer of the points around are solid, those few are chance meetings of drops."""
SHADOW_M = 0.25
"""A point casts a shadow if all rays beside it end within this distance of one another."""
_SAMPLE = 128
_LONGEST_SEARCH = 1000
"""So many points in three cells are a surface. This also bounds the work for each point."""
_BEARINGS, _ELEVATIONS = 256, 96
"""Directions are told apart to about 1.3°."""


def find_haze(cells: Cells, levelled: np.ndarray, sensors: np.ndarray) -> np.ndarray:
    """(n,) booleans: which of the cells' points are drops. `levelled` is the whole cloud."""
    points, starts, sensors = cells.points, cells.starts, sensors.astype(np.float32)
    gaps, ranges = _sample_gaps(points, points.view(np.uint32), starts, sensors)
    if len(gaps) < _SAMPLE / 8 or _is_downsampled(gaps, levelled):
        return np.zeros(len(points), bool)
    angle, least = np.sort(gaps / ranges)[len(gaps) // 2], np.sort(gaps)[len(gaps) // 32]
    clear = _clear_drops(points, starts, cells.filled, sensors, angle, least)
    heights = points[clear, HEIGHT]
    aloft = np.count_nonzero((heights > OPEN_AIR_M[0]) & (heights < OPEN_AIR_M[1]))
    wet = aloft >= max(WET_DROPS, WET_SHARE * levelled.shape[1])
    rows, solid = np.arange(len(points)) if wet else clear, np.zeros(len(points), bool)
    threads = workers(levelled.shape[1])
    for sensor in sensors if len(rows) else ():
        solid[rows] |= _cast_shadows(cells.indices[rows], levelled, sensor, threads)
    if wet:
        _judge(points, starts, cells.filled, sensors, solid, angle, least)
    drops = np.zeros_like(solid)
    drops[rows] = ~solid[rows]
    drops[thin_things(cells, np.flatnonzero(drops))] = False
    return drops


def _is_downsampled(gaps: np.ndarray, levelled: np.ndarray) -> bool:
    """Wide `gaps` may also come from a coarse sensor in the open. But its near road is dense."""
    if np.sort(gaps)[len(gaps) // 4] <= DOWNSAMPLED_M:
        return False
    near = (np.hypot(levelled[X], levelled[Y]) < CLEAR_M) & ~np.isnan(levelled[HEIGHT])
    cubes = (1, 1e3, 1e6) @ np.floor(levelled[:3].compress(near, axis=1) / CUBE_M)
    counts = np.unique(cubes, return_counts=True)[1]
    return bool(counts[counts > CUBE_POINTS].sum() <= DENSE_SHARE * len(cubes))


@jit.inner
def _nearest(points: np.ndarray, n: int, sensors: np.ndarray) -> tuple[float, int]:
    """A point's range from the nearest sensor, and that sensor."""
    least, nearest = F(np.inf), 0
    for s in range(len(sensors)):
        x, y, z = _offset(points, n, sensors, s)
        if x * x + y * y + z * z < least:
            least, nearest = x * x + y * y + z * z, s
    return np.sqrt(least) + F(1e-6), nearest


@jit.inner
def _offset(points: np.ndarray, n: int, others: np.ndarray, m: int) -> tuple[float, float, float]:
    return points[n, X] - others[m, X], points[n, Y] - others[m, Y], points[n, Z] - others[m, Z]


@jit.serial
def _sample_gaps(
    points: np.ndarray, bits: np.ndarray, starts: np.ndarray, sensors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The distances to the second nearest point, and the ranges, of points chosen by a hash."""
    gaps, ranges, count = np.empty(4 * _SAMPLE, np.float32), np.empty(4 * _SAMPLE, np.float32), 0
    cut = np.uint32(min(_SAMPLE / (len(points) + 1), 1) * (2**32 - 1))
    for n in range(len(points)):
        if np.uint32((bits[n, X] ^ bits[n, Z]) * np.uint32(0x9E3779B1)) > cut:
            continue
        r, c = _nearest(points, n, sensors)[0], np.int64(cell_of(points[n, X], points[n, Y]))
        if r > REACH_M or count == len(gaps):
            continue
        first = second = F(np.inf)
        around = int(starts[c + 1] - starts[c] < CROWD)
        for row in range(c - around * SIZE, c + around * SIZE + 1, SIZE):
            for m in range(starts[row - around], starts[row + around + 1]):
                x, y, z = _offset(points, n, points, m)
                gap = x * x + y * y + z * z
                if 0 < gap < second:
                    first, second = min(first, gap), max(first, gap)
        gaps[count], ranges[count] = np.sqrt(second), r
        count += 1
    return gaps[:count], ranges[:count]


@jit.serial
def _clear_drops(
    points: np.ndarray,
    starts: np.ndarray,
    filled: np.ndarray,
    sensors: np.ndarray,
    angle: float,
    least: float,
) -> np.ndarray:
    """The rows of the drops that are near, and clear of any surface."""
    drops, count = np.empty(len(points), np.int64), 0
    for cell in filled:
        c, first, end, fullest = (
            np.int64(cell),
            np.int64(starts[cell]),
            np.int64(starts[cell + 1]),
            0,
        )
        if end - first >= CROWD or _nearest(points, first, sensors)[0] > CLEAR_M:
            continue
        for k in range(9):
            other = c + (k // 3 - 1) * SIZE + k % 3 - 1
            fullest = max(fullest, starts[other + 1] - starts[other])
        solid = fullest >= CROWD or _is_pole(points, first, end, sensors, angle, least)
        for n in range(first, end):
            solid = solid or _is_on_surface(points, starts, c, n, sensors, angle, least)
        for n in range(first, first if solid else end):
            drops[count], count = n, count + 1
    return drops[:count]


@jit.inner
def _direction(x: float, y: float, z: float) -> tuple[np.uint32, float]:
    """The number of a ray's direction, and its length."""
    length = np.sqrt(x * x + y * y + z * z) + F(1e-9)
    bearing = np.floor(quarter_turns(x, y) * F(_BEARINGS / 4 - 0.001))
    elevation = np.floor(z / length * F(_ELEVATIONS / 2 - 0.5) + F(_ELEVATIONS / 2))
    return np.uint32(np.int32(elevation * F(_BEARINGS) + bearing)), length


@jit.parallel
def _cast_shadows(
    indices: np.ndarray, levelled: np.ndarray, sensor: np.ndarray, threads: int
) -> np.ndarray:
    """Whether each of some points casts a shadow, or is too far away to be a drop."""
    directions, lengths = np.empty(len(indices), np.uint32), np.empty(len(indices), np.float32)
    wanted, solid = np.zeros(_BEARINGS * _ELEVATIONS, np.bool_), np.empty(len(indices), np.bool_)
    for n, i in enumerate(indices):
        x, y, z = levelled[X, i] - sensor[X], levelled[Y, i] - sensor[Y], levelled[Z, i] - sensor[Z]
        directions[n], lengths[n] = _direction(x, y, z)
        wanted[directions[n]] = True
    ends = np.empty((threads, len(wanted), 2), np.float32)
    spread(_find_ends, threads, levelled, sensor, wanted, directions, ends)
    for n, d in enumerate(directions):
        shortest, longest = F(np.inf), F(0)
        for part in range(threads):
            shortest, longest = min(shortest, ends[part, d, 0]), max(longest, ends[part, d, 1])
        # All rays beside a drop against the sky are the drop's own.
        solid[n] = 0 < longest - shortest < F(SHADOW_M) or lengths[n] > F(REACH_M)
    return solid


@jit.inner
def _find_ends(
    part: int,
    parts: int,
    levelled: np.ndarray,
    sensor: np.ndarray,
    wanted: np.ndarray,
    listed: np.ndarray,
    ends: np.ndarray,
) -> None:
    """The shortest and the longest of a stretch's rays, in each of the wanted directions."""
    (begin, end), ends = share(levelled.shape[1], part, parts), ends[part]
    xs, ys, zs = levelled[X][begin:end], levelled[Y][begin:], levelled[Z][begin:]
    x, y, z = sensor[X], sensor[Y], sensor[Z]
    directions, lengths = np.empty(len(xs), np.uint32), np.empty(len(xs), np.float32)
    for i in range(len(xs)):
        directions[i], lengths[i] = _direction(xs[i] - x, ys[i] - y, zs[i] - z)
    for d in listed:
        ends[d, 0], ends[d, 1] = np.inf, 0
    for i, d in enumerate(directions):
        if wanted[d]:
            ends[d, 0], ends[d, 1] = min(ends[d, 0], lengths[i]), max(ends[d, 1], lengths[i])


@jit.serial
def _judge(
    points: np.ndarray,
    starts: np.ndarray,
    filled: np.ndarray,
    sensors: np.ndarray,
    solid: np.ndarray,
    angle: float,
    least: float,
) -> None:
    """Complete `solid`, which holds the points that cast a shadow."""
    counts, drops = np.zeros(len(starts), np.uint8), np.zeros(len(starts), np.uint8)
    pole = np.zeros(len(filled), np.bool_)
    for crowded in (False, True):
        for k, cell in enumerate(filled):
            c, first, end = np.int64(cell), np.int64(starts[cell]), np.int64(starts[cell + 1])
            if (end - first >= CROWD) != crowded:
                continue
            trusted, count = crowded and _sum_around(drops, c) < FEW_DROPS, 0
            for n in range(first, end):
                if not (trusted or solid[n]):
                    solid[n] = _is_on_surface(points, starts, c, n, sensors, angle, least)
                solid[n] |= trusted
                count += solid[n]
            counts[c], drops[c] = min(count, CROWD), 0 if crowded else end - first - count
            pole[k] = count < POLE_POINTS and _is_pole(points, first, end, sensors, angle, least)
    for k, cell in enumerate(filled):
        c, total = np.int64(cell), 0
        for row in (c - SIZE, c, c + SIZE):
            total += starts[row + 2] - starts[row - 1]
        if pole[k] or _sum_around(counts, c) < min(SOLID_SHARE * total, CROWD):
            for n in range(starts[c], starts[c + 1]):
                solid[n] = pole[k]


@jit.inner
def _is_pole(
    points: np.ndarray, first: int, end: int, sensors: np.ndarray, angle: float, least: float
) -> bool:
    """Whether a cell's few points are all at one place, seen from above."""
    radius = F(SPACINGS) * max(angle * _nearest(points, first, sensors)[0], least)
    thin = end - first >= POLE_POINTS
    for n in range(first, end):
        x, y, _ = _offset(points, n, points, first)
        thin &= x * x + y * y < radius * radius
    return thin


@jit.inner
def _sum_around(values: np.ndarray, c: int) -> int:
    total = 0
    for row in (c - SIZE, c, c + SIZE):
        total += values[row - 1] + values[row] + values[row + 1]
    return total


@jit.inner
def _is_on_surface(
    points: np.ndarray,
    starts: np.ndarray,
    c: int,
    n: int,
    sensors: np.ndarray,
    angle: float,
    least: float,
) -> bool:
    """Whether two more points lie near point n's ray at nearly its range, or plumb with it."""
    r, s = _nearest(points, n, sensors)
    radius, (x, y, z) = F(SPACINGS) * max(angle * r, least), _offset(points, n, sensors, s)
    ray, depth, found = (x / r, y / r, z / r), max(radius, F(DEPTH_M)), 0
    plumb = F(PLUMB_M if r > NEAR_M else 0)
    for part in range(4):
        row = c + (part - 1 if part < 3 else -1) * SIZE
        first, end = int(starts[row - 1]), int(starts[row + 2])
        if part == 0:  # in a cloud that is in order, its neighbours are the next points
            first, end = max(n - 2, 0), min(n + 3, len(points))
        elif part == 1:
            found = 0
        if end - first > _LONGEST_SEARCH:
            return True
        for m in range(np.uint32(first), np.uint32(end)):
            x, y, z = _offset(points, n, points, m)
            along = x * ray[X] + y * ray[Y] + z * ray[Z]
            across_squared = x * x + y * y + z * z - along * along
            near = (across_squared < radius * radius) & (abs(along) < depth)
            found += near | (x * x + y * y < plumb * plumb)
            if found > 2:
                return True
    return False
