"""A cloud as its sensor saw it: the nearest return in each direction.

A ray also says that the space before its end was empty. So two range images can contradict each
other, but only where something has moved. Where a wall comes into view, they do not.
"""

import math
from typing import NamedTuple

import numpy as np

from msgrid_ros.boxes import rotations
from msgrid_ros.detections import Mounting
from msgrid_ros.road.view import centred
from msgrid_ros.runtime import jit
from msgrid_ros.tracking.filter import along

F, U = np.float32, np.uint32

ROWS, COLUMNS = 128, 512
"""Rows are even steps in the sine of the elevation. A pixel is about 0.9° high and 0.7° wide."""
UNIT_M = 0.002
"""A pixel holds 16 bits of range in this unit, then 8 bits each for its direction within it."""
EMPTY = 0xFFFFFFFF
BEAM_GAP_ROWS = 5
"""How far the next beam above or below is looked for."""
MARGIN_M, MARGIN_SHARE = 0.3, 0.01
"""Two ranges agree within MARGIN_M and this share of the range."""
OVERHEAD_M = 2.0
"""The detector gives no verdict on higher points, which are mostly buildings and trees."""
CARRIER_M = 2.5
"""Nearer points may be the vehicle's own."""
POSSIBLE, SEEN_THROUGH, UNSEEN = range(3)
"""What an image says of a point: a ray near it ends there or before; all go on; none is near."""

Boxes = tuple[np.ndarray, np.ndarray, np.ndarray]
"""(M, 3) centres, (M, 3, 3) axes and (M, 3) sizes."""


class RangeImage(NamedTuple):
    pixels: np.ndarray
    from_cloud: np.ndarray
    """4 × 4, to the image's frame, which is level and has the sensor at its origin."""
    road_users: np.ndarray
    """(M, 9) named boxes, in the cloud's frame. They may travel along with the sensor."""
    sensor_height: float

    @staticmethod
    def of(
        points: np.ndarray, solid: np.ndarray, mounting: Mounting, road_users: np.ndarray
    ) -> "RangeImage":
        """From (N, 3) or (N, 4) floats, and (N,) booleans for those that are road or in the way.

        Any other point that is low enough to be in the way is rain, noise or the carrier.
        """
        from_cloud, sensor = mounting.levelling, np.array(mounting.sensor, float)
        from_cloud[:3, 3] = -from_cloud[:3, :3] @ sensor
        pixels = np.full(ROWS * COLUMNS + 1, EMPTY, U)
        flat = centred(points, sensor, None).reshape(-1)
        _draw(flat, solid, from_cloud.astype(F), F(OVERHEAD_M - mounting.sensor_height), pixels)
        return RangeImage(pixels, from_cloud, road_users, mounting.sensor_height)

    def scenery(self, stride: int = 1) -> np.ndarray:
        """(n, 3) points in the image's frame, without the road users' and the carrier's."""
        boxes = self.road_users.astype(float)
        frames = self._frames(boxes[:, :3], rotations(boxes))
        return _scenery(self.pixels, frames, boxes[:, 3:6] / 2 + 2 * MARGIN_M, stride)

    def is_wide(self) -> bool:
        """Whether there are returns in over half of all bearings."""
        return bool((self.pixels[:-1].reshape(ROWS, COLUMNS).min(axis=0) != EMPTY).mean() > 0.5)

    def standing(self, points: np.ndarray) -> np.ndarray:
        """Those of (n, 3) points that are clear of the ground's plane."""
        return points.compress(points[:, 2] > MARGIN_M - self.sensor_height, axis=0)

    def judge(self, points: np.ndarray, matrices: np.ndarray) -> np.ndarray:
        """(K, n) verdicts on (n, 3) points, as each of K 4 × 4 matrices puts them in this frame."""
        verdicts = np.empty((len(matrices), len(points)), np.uint8)
        _judge(self.pixels, np.ascontiguousarray(points), matrices, verdicts)
        return verdicts

    def count_moved(
        self, boxes: Boxes, shifts: np.ndarray, other: "RangeImage", to_other: np.ndarray
    ) -> np.ndarray:
        """What another image says of the points in some boxes, which have moved by `shifts` there.

        Boxes and shifts are in the cloud's frame, and `to_other` leads from this image's frame.
        Each row of the result holds how many of a box's points the other image has rays for, how
        many of those it saw through, and how many it saw through even after their shift.
        """
        centres, axes, sizes = boxes
        counts = np.zeros((len(centres), 3), int)
        shifts = shifts @ (to_other[:3, :3] @ self.from_cloud[:3, :3]).T
        frames, halves = self._frames(centres, axes), sizes / 2 + 0.05
        _count_moved(self.pixels, frames, halves, shifts, other.pixels, to_other, counts)
        return counts

    def _frames(self, centres: np.ndarray, axes: np.ndarray) -> np.ndarray:
        """(M, 3, 4): boxes' axes and centres in the image's frame, as columns."""
        frames = self.from_cloud[:3, :3] @ np.concatenate((axes, centres[..., None]), axis=2)
        frames[:, :, 3] += self.from_cloud[:3, 3]
        return frames


@jit.inner
def _direction(x: float, y: float, z: float, distance: float) -> tuple:
    """Row and column, with fractions. The bearing is measured along a square, which is cheap."""
    side = y / (abs(x) + abs(y) + F(1e-9))
    turn = F(1) + side if x >= 0 else F(3) - side
    return (z / distance + F(1)) * F(ROWS / 2 - 1e-3), turn * F(COLUMNS / 4 - 1e-4)


@jit.serial
def _draw(
    flat: np.ndarray, solid: np.ndarray, turn: np.ndarray, overhead: float, pixels: np.ndarray
) -> None:
    places, codes = np.empty(1024, U), np.empty(1024, U)
    xx, xy, xz, yx, yy, yz = turn[0, 0], turn[0, 1], turn[0, 2], turn[1, 0], turn[1, 1], turn[1, 2]
    zx, zy, zz = turn[2, 0], turn[2, 1], turn[2, 2]
    for start in range(0, len(flat), 4 * len(codes)):
        block, sound = flat[start : start + 4 * len(codes)], solid[start // 4 :]
        count = len(block) // 4
        rows = block.reshape(count, 4)
        for i in range(count):
            a, b, c = rows[i, 0], rows[i, 1], rows[i, 2]
            x, y, z = xx * a + xy * b + xz * c, yx * a + yy * b + yz * c, zx * a + zy * b + zz * c
            distance = np.sqrt(x * x + y * y + z * z)
            row, column = _direction(x, y, z, distance)
            r, k = np.int32(row * F(256)), np.int32(column * F(256))
            codes[i] = np.int32(distance * F(1 / UNIT_M)) << 16 | (r & 255) << 8 | k & 255
            usable = (distance > F(UNIT_M)) & (distance < F(0xFFFE * UNIT_M))
            usable &= sound[i] | (z > overhead)
            place = ((r >> 8) * COLUMNS + (k >> 8)) & (ROWS * COLUMNS - 1)
            places[i] = place if usable else ROWS * COLUMNS  # a spare pixel
        for i in range(count):
            pixels[places[i]] = min(pixels[places[i]], codes[i])


@jit.inner
def _point(pixels: np.ndarray, place: int) -> tuple[float, float, float]:
    code = np.int64(pixels[place])
    sine = (place // COLUMNS + ((code >> 8 & 255) + 0.5) / 256) / (ROWS / 2) - 1
    turn = (place % COLUMNS + ((code & 255) + 0.5) / 256) / (COLUMNS / 4)
    y = turn - 1 if turn < 2 else 3 - turn
    x = 1 - abs(y) if turn < 2 else abs(y) - 1
    distance = ((code >> 16) + 0.5) * UNIT_M
    scale = distance * math.sqrt((1 - sine * sine) / (x * x + y * y))
    return x * scale, y * scale, sine * distance


@jit.inner
def moved(m: np.ndarray, x: float, y: float, z: float) -> tuple[float, float, float]:
    return (
        m[0, 0] * x + m[0, 1] * y + m[0, 2] * z + m[0, 3],
        m[1, 0] * x + m[1, 1] * y + m[1, 2] * z + m[1, 3],
        m[2, 0] * x + m[2, 1] * y + m[2, 2] * z + m[2, 3],
    )


@jit.inner
def _held(pixels: np.ndarray, frame: np.ndarray, half: np.ndarray, places: np.ndarray) -> int:
    """List the pixels whose points lie in a box, and return their number."""
    cx, cy, cz = frame[0, 3], frame[1, 3], frame[2, 3]
    flat, distance = math.sqrt(cx * cx + cy * cy), math.sqrt(cx * cx + cy * cy + cz * cz) + 1e-9
    radius, count = math.sqrt(half[0] ** 2 + half[1] ** 2 + half[2] ** 2), 0
    row, column = _direction(cx, cy, cz, distance)
    rows = int(math.asin(radius / distance) * ROWS / 2) + 1 if radius < distance else ROWS
    columns = int(math.asin(radius / flat) * COLUMNS / 4) + 1 if radius < flat else COLUMNS // 2 - 1
    for r in range(max(int(row) - rows, 0), min(int(row) + rows + 1, ROWS)):
        for k in range(int(column) - columns, int(column) + columns + 1):
            place = r * COLUMNS + k % COLUMNS
            if pixels[place] != EMPTY and abs((pixels[place] >> 16) * UNIT_M - distance) <= radius:
                x, y, z = _point(pixels, place)
                within = True
                for axis in range(3):
                    within &= abs(along(frame, axis, x - cx, y - cy, z - cz)) <= half[axis]
                places[count] = place
                count += within
    return count


@jit.serial
def _scenery(pixels: np.ndarray, frames: np.ndarray, halves: np.ndarray, stride: int) -> np.ndarray:
    left, places = pixels.copy(), np.empty(len(pixels), np.int32)
    for box in range(len(frames)):
        for n in range(_held(pixels, frames[box], halves[box], places)):
            left[places[n]] = EMPTY
    points, count = np.empty((ROWS * COLUMNS // stride + 1, 3)), 0
    for place in range(0, ROWS * COLUMNS, stride):
        if left[place] != EMPTY:
            x, y, z = _point(pixels, place)
            points[count, 0], points[count, 1], points[count, 2] = x, y, z
            count += x * x + y * y > CARRIER_M**2
    return points[:count]


@jit.inner
def _verdict(pixels: np.ndarray, x: float, y: float, z: float) -> int:
    """Only rays on all four sides of a point can contradict it."""
    distance = math.sqrt(x * x + y * y + z * z) + 1e-9
    row, column = _direction(x, y, z, distance)
    nearest, sides = EMPTY, 0
    for step in range(-1, 2):
        r = int(row) + step
        for _ in range(BEAM_GAP_ROWS if step else 1):
            found = False
            for k in range(3 if 0 <= r < ROWS else 0):
                code = pixels[r * COLUMNS + (int(column) + k - 1) % COLUMNS] + 0
                if code != EMPTY:
                    nearest, found = min(nearest, code), True
                    sides |= 1 << k | 16 << step + 1
            if found:
                break
            r += step
    if sides & 0b1010101 != 0b1010101:
        return UNSEEN
    margin = MARGIN_M + MARGIN_SHARE * distance
    return SEEN_THROUGH if (nearest >> 16) * UNIT_M > distance + margin else POSSIBLE


@jit.serial
def _judge(pixels: np.ndarray, points: np.ndarray, matrices: np.ndarray, out: np.ndarray) -> None:
    for k in range(len(matrices)):
        matrix = matrices[k]
        for i in range(len(points)):
            x, y, z = moved(matrix, points[i, 0], points[i, 1], points[i, 2])
            out[k, i] = _verdict(pixels, x, y, z)


@jit.serial
def _count_moved(
    pixels: np.ndarray,
    frames: np.ndarray,
    halves: np.ndarray,
    shifts: np.ndarray,
    other: np.ndarray,
    to_other: np.ndarray,
    counts: np.ndarray,
) -> None:
    places = np.empty(len(pixels), np.int32)
    for box in range(len(frames)):
        dx, dy, dz = shifts[box, 0], shifts[box, 1], shifts[box, 2]
        for n in range(_held(pixels, frames[box], halves[box], places)):
            x, y, z = _point(pixels, np.int64(places[n]))
            x, y, z = moved(to_other, x, y, z)
            verdict = _verdict(other, x, y, z)
            counts[box, 0] += verdict != UNSEEN
            if verdict == SEEN_THROUGH:
                counts[box, 1] += 1
                counts[box, 2] += _verdict(other, x + dx, y + dy, z + dz) == SEEN_THROUGH
