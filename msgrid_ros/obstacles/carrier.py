"""The vehicle that carries the sensors, as far as its clouds prove it. In doubt, a point stays.

A sensor looks down on its own roof and bonnet. They lie flat and high above the road, while a
person or another vehicle turns an upright face to the sensor. But the lowest beams may see no more
than the top of a bench or of a child's head, so a flat piece that is not the roof needs more proof,
and nothing is taken for the vehicle that has come since the first clouds.
"""

import math

import numpy as np

from msgrid_ros.boxes import transform_points
from msgrid_ros.obstacles.cells import Cells, X, Y, Z, cells_around, inside
from msgrid_ros.obstacles.memory import BEARINGS, Around, Memories, Memory, Recognised
from msgrid_ros.obstacles.outline import SKIN_M, outline, reaches
from msgrid_ros.road import Ground
from msgrid_ros.road.cells import CELL_M, SIZE, number_things
from msgrid_ros.runtime import jit

LOWEST_ROOF_M = 1.4
"""A lower sensor is not on a roof, and what it looks down on may be a bench or a box."""
REACH_M = 3.0
"""From a sensor on a car's roof to the end of its bonnet."""
DROP_M = 1.1
"""How far a bonnet lies below the sensor at most. A car under a gantry is farther down."""
FLOATING_M = 0.6
"""A bonnet is at least this high. Lower things lie on the road."""
FACE_M = 0.12
"""A cell holds an upright face if its points rise by this much, and more steeply than 45°."""
ROOF_M = 1.0
"""A roof shows on both sides of its sensor within this distance."""
NEW_ROOF_SHARE = 0.25
"""If this share of it is new, the first clouds did not show it, and learning starts again."""
MOUNT_M, MOUNT_POINTS = 0.7, 200
"""So many returns, this near a sensor and as high, are from its mount or its housing."""
LARGEST_M = (19.0, 3.0, 4.2)
"""The length, width and height of the largest vehicle. Sensors beyond that stand on poles."""
ROAD_POINTS = 5
"""Fewer returns from under a vehicle are reflections."""
TRIM_M, TRIM_POINTS = 0.6, 40
"""Beams only graze trim, which is no wider and gives fewer points. A bonnet is wider."""
MIRRORS_M, LOW_TRIM_POINTS = 0.75, 12
"""Trim that is farther below the sensor gives fewer still. A child's head may be there."""
GLINT_POINTS = 6
"""Such trim comes and goes. A new piece with more points has come from elsewhere."""
FLANK_M = 0.4
"""A bonnet is in line with its roof, and each of its flanks is within this of the roof's."""


def find_carrier(cells: Cells, haze: np.ndarray, ground: Ground, memories: Memories) -> np.ndarray:
    """(n,) booleans: which of the cells' points are the carrier's own."""
    own, sensors = np.zeros(len(cells.points), bool), ground.sensors
    body = _rectangle(sensors, ground.heading)
    if (np.array((body[3:5].max(), body[3:5].min(), sensors[:, Z].max())) > LARGEST_M).any():
        return own
    if body[3:5].any() and not _road_between(ground, body):  # one vehicle carries them all
        own = inside(cells, body[None], SKIN_M)
    seats = sensors.astype(np.float32)
    if ground.sought:
        seats = _reseated(cells, seats[0])[None]
    high_up = seats[:, Z] > LOWEST_ROOF_M
    mounted = transform_points(sensors, ground.mounting.to_cloud)
    for seat, memory in zip(seats[high_up], memories.of(mounted[high_up]), strict=True):
        own[_below(cells, haze, seat, memory)] = True
    return own


def _reseated(cells: Cells, sensor: np.ndarray) -> np.ndarray:
    """A sensor that was found too low, amid the returns from its own mount, moved onto them."""
    x, y, z = (cells.points[:, :3] - sensor).T
    mount = (x * x + y * y + z * z < MOUNT_M**2) & (z > -SKIN_M)
    if np.count_nonzero(mount) < MOUNT_POINTS:
        return sensor
    points = cells.points[mount]
    return np.append(np.median(points[:, :2], axis=0), points[:, Z].max())


def _rectangle(sensors: np.ndarray, heading: float | None) -> np.ndarray:
    """The (9,) box between the sensors: along base_link's heading, or else the smallest one."""
    places = sensors[:, X] + 1j * sensors[:, Y]
    headings = np.angle(places[:, None] - places).ravel() if heading is None else [heading]
    boxes = []
    for yaw in headings:
        turned = places * np.exp(-1j * yaw)
        length, width = np.ptp(turned.real), np.ptp(turned.imag)
        middle = complex(turned.real.min() + length / 2, turned.imag.min() + width / 2)
        middle *= np.exp(1j * yaw)
        boxes.append((middle.real, middle.imag, 0, length, width, 2 * LARGEST_M[2], 0, 0, yaw))
    return np.array(min(boxes, key=lambda box: box[3] * box[4]))


def _road_between(ground: Ground, body: np.ndarray) -> bool:
    """Whether the middle of the sensors' rectangle shows road, which a vehicle would hide."""
    (x, y, _, length, width, *_, yaw), (xs, ys) = body.tolist(), ground.levelled[:2]
    cos, sin, xs, ys = math.cos(yaw), math.sin(yaw), xs - x, ys - y
    middle = np.abs(cos * xs + sin * ys) < length / 4 + SKIN_M
    middle &= np.abs(cos * ys - sin * xs) < width / 4 + SKIN_M
    return bool(np.count_nonzero(middle & ground.road) >= ROAD_POINTS)


def _below(cells: Cells, haze: np.ndarray, sensor: np.ndarray, memory: Memory) -> np.ndarray:
    """The rows of the points on the roof, the bonnet and the trim around one sensor."""
    near, level, lowest = _near_cells(cells.points, cells.starts, haze, sensor)
    flat, high = level & (lowest > FLOATING_M), lowest > sensor[Z] - DROP_M
    rows, cell = _lower_points(cells, near[level], sensor)
    rows, cell = rows[~haze[rows]], np.flatnonzero(level)[cell[~haze[rows]]]
    offsets = cells.points[rows, :3] - sensor
    tops = Around.of(offsets)
    beside = (flat & high)[cell] & (tops.ranges < ROOF_M)
    past = memory.recognise(cells.filled, tops)
    new = (beside & ~past.known).sum() > NEW_ROOF_SHARE * beside.sum()
    if new and _roof(tops.only(beside)) is not None:
        memory.start_again()
        past = memory.recognise(cells.filled, tops)
    beside &= past.known
    if not (flat & high).any() or (past.confirmed.all() and not beside.any()):
        return rows[past.confirmed]

    body = np.zeros(len(rows), bool)
    if beside.any():
        surface = number_things(near, flat)[cell]
        body = past.known & flat[cell] & (np.bincount(surface, beside) > 0)[surface]
    roof = _roof(tops.only(body)) if body.any() else None
    # With its roof in view this is no gantry, so its bonnet may lie lower.
    body, doubtful = (np.zeros_like(body), ~(flat & high)) if roof is None else (body, ~flat)
    groups = number_things(near, np.ones_like(flat)) - 1
    wholly_flat = np.flatnonzero(np.bincount(groups, doubtful) == 0)
    pieces = [(groups[cell] == group) & ~body for group in wholly_flat]
    proven, passing = _trim(offsets, pieces, past)
    held = rows[:0]
    if roof is not None:
        body |= _bonnet(offsets, [piece & past.known & ~proven for piece in pieces], roof)
        # Racks and aerials are upright too, but the body lies all round them.
        limits = outline(tops.only(body | past.confirmed))
        others = _lower_points(cells, near, sensor)[0]
        held = others[Around.of(cells.points[others, :3] - sensor).within(limits)]
        proven |= past.known & tops.within(limits)
    memory.confirm(proven)
    return np.concatenate((rows[proven | past.confirmed | passing], held))


def _trim(offsets: np.ndarray, pieces: list[np.ndarray], past: Recognised) -> np.ndarray:
    """(2, n) booleans: the points that prove to be trim; and those of the pieces that hold no more
    than a glint beyond what is the vehicle's, which are left out of this cloud only."""
    proven, passing = found = np.zeros((2, len(offsets)), bool)
    for piece in pieces:
        old = offsets[piece & past.known]
        if len(old) and np.ptp(old[:, :2], axis=0).max() < TRIM_M:
            most = LOW_TRIM_POINTS if old[:, Z].max() < -MIRRORS_M else TRIM_POINTS
            proven |= piece & past.known & (len(old) < most)
        if np.count_nonzero(piece & ~(proven | past.confirmed | past.travelled)) <= GLINT_POINTS:
            passing |= piece
    return found


def _bonnet(offsets: np.ndarray, pieces: list[np.ndarray], roof: np.ndarray) -> np.ndarray:
    """The points of the pieces at either end of the roof that are, together, about as wide."""
    in_line, found = np.zeros((2, len(offsets)), bool)
    for piece in pieces:
        if piece.any() and _across(offsets[piece], roof).max() < FLANK_M:
            in_line |= piece
    ahead = offsets[:, :2] @ offsets[in_line.argmax(), :2] > 0
    for end in in_line & ahead, in_line & ~ahead:
        if end.any() and _across(offsets[end], roof).min() > -FLANK_M:
            found |= end
    return found


def _roof(surface: Around) -> np.ndarray | None:
    """The `reaches` of a flat surface, if it is a roof under the sensor."""
    sides = reaches(surface)
    return None if sides.min() < -SKIN_M or _widths(sides).min() > LARGEST_M[1] else sides


def _across(piece: np.ndarray, roof: np.ndarray) -> np.ndarray:
    """How far a piece reaches beyond each flank of the roof, for the heading that suits it best."""
    widths, beyond = _widths(roof), (reaches(Around.of(piece)) - roof).reshape(2, BEARINGS // 2)
    beyond = beyond[:, widths < widths.min() + SKIN_M]
    return beyond[:, beyond.max(axis=0).argmin()]


def _widths(sides: np.ndarray) -> np.ndarray:
    return sides.reshape(2, BEARINGS // 2).sum(axis=0)


def _lower_points(cells: Cells, chosen: np.ndarray, sensor: np.ndarray) -> tuple:
    """The rows of some cells' points that are lower than a sensor, and which cell each is in."""
    firsts = cells.starts[chosen].astype(int)
    counts = cells.starts[chosen + 1] - firsts
    cell = np.repeat(np.arange(len(chosen)), counts)
    rows = (firsts - np.cumsum(counts) + counts)[cell] + np.arange(len(cell))
    lower = cells.points[rows, Z] < sensor[Z] + SKIN_M
    return rows[lower], cell[lower]


@jit.serial
def _near_cells(
    points: np.ndarray, starts: np.ndarray, haze: np.ndarray, sensor: np.ndarray
) -> tuple:
    """The cells near a sensor with points lower than it, whether each is flat, and its z."""
    first, rows, columns = cells_around(sensor[X], sensor[Y], REACH_M + CELL_M)
    near, flat = np.empty(rows * columns, np.uint32), np.empty(rows * columns, np.bool_)
    lowest, count = np.empty(rows * columns, np.float32), 0
    for k in range(rows * columns):
        c = first + k // columns * SIZE + k % columns
        low = nearest = np.inf
        high = farthest = -np.inf
        for n in range(starts[c], starts[c + 1]):
            if points[n, Z] < sensor[Z] + SKIN_M and not haze[n]:
                squared = (points[n, X] - sensor[X]) ** 2 + (points[n, Y] - sensor[Y]) ** 2
                nearest, farthest = min(nearest, squared), max(farthest, squared)
                low, high = min(low, points[n, Z]), max(high, points[n, Z])
        if low <= high:
            upright = high - low > max(FACE_M, np.sqrt(farthest) - np.sqrt(nearest))
            flat[count] = not upright and farthest < REACH_M**2
            near[count], lowest[count] = c, low
            count += 1
    return near[:count], flat[:count], lowest[:count]
