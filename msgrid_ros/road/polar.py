"""Polar bins: the lowest point of each is where the ground may be."""

import numpy as np

from msgrid_ros import jit
from msgrid_ros.road.planes import inside

MAX_RANGE_M = 80.0
MAX_HEIGHT_M = 60.0
"""Farther above or below the sensor's ground than any slope reaches."""
SECTORS = 128
RINGS = 64
RING_KNEE_M = 30.0
"""Rings are even in r / (r + knee): 0.35 m deep at the sensor, 2.4 m at 50 m."""
UNUSABLE = SECTORS * RINGS
"""The bin of every point that is to be ignored."""

F = np.float32


@jit.serial
def level_and_bin(
    flat: np.ndarray, levelling: np.ndarray, ego_box: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(3, N) levelled coordinates and (N,) bins of the (4 N,) values x, y, z, intensity, x, ..."""
    count = len(flat) // 4
    xyz, bins = np.empty((3, count), np.float32), np.empty(count, np.uint16)
    xs, ys, zs = xyz[0], xyz[1], xyz[2]
    m = levelling
    (xa, xb, xc), (ya, yb, yc) = (m[0, 0], m[0, 1], m[0, 2]), (m[1, 0], m[1, 1], m[1, 2])
    za, zb, zc, height = m[2, 0], m[2, 1], m[2, 2], m[2, 3]
    box = (ego_box[0], ego_box[1], ego_box[2], ego_box[3], ego_box[4], ego_box[5])
    for i in range(count):
        a, b, c = flat[4 * i], flat[4 * i + 1], flat[4 * i + 2]
        x, y = xa * a + xb * b + xc * c, ya * a + yb * b + yc * c
        z = za * a + zb * b + zc * c + height
        r = np.sqrt(x * x + y * y)
        usable = (r < F(MAX_RANGE_M)) & (abs(z) < F(MAX_HEIGHT_M))
        usable &= ((a != 0) | (b != 0) | (c != 0)) & ~inside(box, a, b, c)
        ring = r / (r + F(RING_KNEE_M)) * F(RINGS * (1 + RING_KNEE_M / MAX_RANGE_M) - 0.01)
        # The way round a diamond stands in for the bearing, and needs no arctangent.
        quarters = x / (abs(x) + abs(y) + F(1e-9))
        quarters = F(1) - quarters if y >= 0 else F(3) + quarters
        sector = min(quarters * F(SECTORS / 4), F(SECTORS - 1))
        index = np.floor(sector) * F(RINGS) + np.floor(ring)
        xs[i], ys[i], zs[i] = x, y, z
        bins[i] = np.int32(index if usable else F(UNUSABLE))
    return xyz, bins


@jit.serial
def lowest_points(xyz: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """(SECTORS × RINGS + 1, 4): each bin's lowest x, y, z, and 1 if something stands on it.

    An empty bin's z is infinite.
    """
    xs, ys, zs = xyz[0], xyz[1], xyz[2]
    # Height in the upper half of a key and position in the lower: ties don't depend on order.
    keys = np.full(UNUSABLE + 1, np.int64(1) << 62)
    for i in range(len(bins)):
        x, y = np.int64(xs[i] * F(256) + F(32768)), np.int64(ys[i] * F(256) + F(32768))
        keys[bins[i]] = min(keys[bins[i]], np.int64(zs[i] * F(4096)) << 32 | x << 16 | y)
    lowest = np.zeros((UNUSABLE + 1, 4), np.float32)
    for b, key in enumerate(keys):
        lowest[b, 0], lowest[b, 1] = ((key >> 16 & 65535) - 32767.5) / 256, ((key & 65535) - 32767.5) / 256
        lowest[b, 2] = np.inf if key == np.int64(1) << 62 else (key >> 32) / 4096
    for i in range(len(bins)):
        b = bins[i]
        rise = zs[i] - lowest[b, 2] - F(0.15)
        run = (xs[i] - lowest[b, 0]) ** 2 + (ys[i] - lowest[b, 1]) ** 2
        if (rise > 0) & (rise < F(1.8)) & (rise * rise > F(0.25) * run):
            lowest[b, 3] = 1
    return lowest


@jit.serial
def walk_outward(lowest: np.ndarray) -> np.ndarray:
    """(S, 4) candidates x, y, z, trust."""
    seeds = np.empty((UNUSABLE, 4), np.float32)
    count = 0
    for sector in range(SECTORS):
        px = py = pz = F(0)
        linked = False
        for b in range(sector * RINGS, (sector + 1) * RINGS):
            x, y, z, standing = lowest[b, 0], lowest[b, 1], lowest[b, 2], lowest[b, 3]
            if z == np.inf:
                continue
            run = np.sqrt((x - px) ** 2 + (y - py) ** 2)
            if abs(z - pz) > 0.15 + 0.42 * run:
                trust = 0.001
                linked = False
            elif standing:
                trust = 0.05
                linked = False
            else:
                linked = (linked and run < 4) or (abs(z) < 0.15 and x * x + y * y < 400)
                trust = 1.0 if linked else 0.3
                px, py, pz = x, y, z
            seeds[count, 0], seeds[count, 1], seeds[count, 2], seeds[count, 3] = x, y, z, trust
            count += 1
    return seeds[:count]
