"""Scan matching: a cloud's surfaces, voxel by voxel, and the motion that lays points onto them.

It follows the normal distributions transform of Biber and Straßer (2003), but a voxel holds a point
only across the directions in which it is thin.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from msgrid_ros.runtime import jit
from msgrid_ros.tracking.range_image import moved

VOXELS_M = (1.0, 2.7)
"""A point is held by its fine voxel, or else by its coarse one."""
LEVEL_SHARE = 0.9
"""A plane within 18° of level is ground. Each beam's small error gives the ground a shape that
travels with the sensor, so it is trusted with height and tilt only."""
THIN_SHARE = 0.05
"""A voxel is thin where its points' standard deviation is under this share of its side."""
MIN_POINTS = 5
SCHEDULE = ((1, 1.0), (1, 0.5), (0, 0.3), (0, 0.15), (0, 0.1), (0, 0.1))
"""For each iteration: the finest voxels used, and the metres beyond which a point is an outlier."""
SAMPLE = 2000
"""How many points are matched, at most."""
_SLOT_BITS = 17
"""The hash table has two slots for each pixel of a range image, so it cannot fill."""


class Surfaces(NamedTuple):
    slots: np.ndarray
    """For each size of voxel, a hash table of rows of the next two arrays."""
    keys: np.ndarray
    shapes: np.ndarray
    """(V, 4, 3): the projection onto the voxel's thin directions, and then its points' mean."""
    sample: np.ndarray
    """(n, 3) means of fine voxels."""

    @staticmethod
    def of(points: np.ndarray) -> "Surfaces":
        slots = np.zeros((len(VOXELS_M), 1 << _SLOT_BITS), np.int32)
        keys = np.empty(len(VOXELS_M) * len(points) + 1, np.int64)
        shapes = np.empty((len(keys), 4, 3))
        fine = _fit(points, slots, keys, shapes)
        return Surfaces(slots, keys, shapes, shapes[1 : fine : fine // SAMPLE + 1, 3].copy())

    def align(self, points: np.ndarray, guess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The 4 × 4 matrix that lays points onto the surfaces, and how firmly, as 6 × 6."""
        matrix = guess
        for finest, scale in SCHEDULE:
            system = np.zeros((6, 7))
            some = np.ascontiguousarray(points[:: 1 + 2 * finest])
            _linearise(self.slots, self.keys, self.shapes, some, matrix, finest, scale, system)
            change = np.linalg.solve(system[:, :6] + np.eye(6) * 0.1, -system[:, 6])
            update = np.eye(4)
            update[:3, :3], update[:3, 3] = Rotation.from_rotvec(change[3:]).as_matrix(), change[:3]
            matrix = update @ matrix
        return matrix, system[:, :6]


@jit.inner
def _find(slots: np.ndarray, keys: np.ndarray, level: int, x: float, y: float, z: float) -> tuple:
    """The key of a point's voxel, and the slot that has it or is free for it."""
    side = VOXELS_M[level]
    key = int(x / side + 512.3) << 20 | int(y / side + 512.3) << 10 | int(z / side + 512.3)
    slot = (key * 0x9E3779B1 >> 15) & (1 << _SLOT_BITS) - 1
    while slots[level, slot] and keys[slots[level, slot]] != key:
        slot = (slot + 1) & (1 << _SLOT_BITS) - 1
    return key, slot


@jit.serial
def _fit(points: np.ndarray, slots: np.ndarray, keys: np.ndarray, shapes: np.ndarray) -> int:
    """Fill the arrays from row 1 on. Returns the row after the last fine voxel."""
    counts, used, fine = np.empty(len(keys)), 1, 1
    for level in range(len(VOXELS_M)):
        fine = used
        for i in range(len(points)):
            key, slot = _find(slots, keys, level, points[i, 0], points[i, 1], points[i, 2])
            if not slots[level, slot]:
                slots[level, slot], keys[used], counts[used] = used, key, 0
                for a in range(12):
                    shapes[used, a // 3, a % 3] = 0
                used += 1
            row = slots[level, slot]
            counts[row] += 1
            for a in range(3):
                shapes[row, 3, a] += points[i, a]
                for b in range(3):
                    shapes[row, a, b] += points[i, a] * points[i, b]
        for row in range(fine, used):
            _shape(shapes[row], counts[row], THIN_SHARE * VOXELS_M[level])
    return fine


@jit.inner
def _shape(shape: np.ndarray, count: float, thin: float) -> None:
    """Turn a voxel's sums into its shape. One that should hold no point gets a NaN."""
    x, y, z = shape[3, 0] / count, shape[3, 1] / count, shape[3, 2] / count
    shape[3, 0], shape[3, 1], shape[3, 2] = x, y, z
    if count < MIN_POINTS:
        shape[0, 0] = np.nan
        return
    # With the covariance C in units of `thin`, the inverse of I + C² is near 1 along thin
    # directions and near 0 along the others. That needs no eigenvectors.
    unit = thin**-2
    a, b, c = shape[0, 0] / count - x * x, shape[1, 1] / count - y * y, shape[2, 2] / count - z * z
    d, e, f = shape[0, 1] / count - x * y, shape[0, 2] / count - x * z, shape[1, 2] / count - y * z
    a, b, c, d, e, f = a * unit, b * unit, c * unit, d * unit, e * unit, f * unit
    xx, yy, zz = 1 + a * a + d * d + e * e, 1 + d * d + b * b + f * f, 1 + e * e + f * f + c * c
    xy, xz, yz = a * d + d * b + e * f, a * e + d * f + e * c, d * e + b * f + f * c
    a, b, c = yy * zz - yz * yz, xx * zz - xz * xz, xx * yy - xy * xy
    d, e, f = xz * yz - xy * zz, xy * yz - xz * yy, xy * xz - xx * yz
    scale = 1 / (xx * a + xy * d + xz * e)
    shape[0, 0], shape[1, 1], shape[2, 2] = a * scale, b * scale, c * scale
    shape[0, 1] = shape[1, 0] = d * scale
    shape[0, 2] = shape[2, 0] = e * scale
    shape[1, 2] = shape[2, 1] = f * scale
    # A line that is not upright is the trace of one beam, which travels with the sensor.
    if (a + b + c) * scale > 1.1 and c * scale > 0.3:
        shape[0, 0] = np.nan


@jit.serial
def _linearise(
    slots: np.ndarray,
    keys: np.ndarray,
    shapes: np.ndarray,
    points: np.ndarray,
    matrix: np.ndarray,
    finest: int,
    scale: float,
    system: np.ndarray,
) -> None:
    """Sum the normal equations of a small shift and turn: the matrix, then the gradient."""
    rows, held = np.zeros((3, 7)), np.empty((3, 7))
    rows[0, 0] = rows[1, 1] = rows[2, 2] = 1.0
    for i in range(len(points)):
        x, y, z = moved(matrix, points[i, 0], points[i, 1], points[i, 2])
        for level in range(finest, len(VOXELS_M)):
            voxel = slots[level, _find(slots, keys, level, x, y, z)[1]]
            if not voxel or math.isnan(shapes[voxel, 0, 0]):
                continue
            rows[0, 4], rows[0, 5], rows[0, 6] = z, -y, x - shapes[voxel, 3, 0]
            rows[1, 3], rows[1, 5], rows[1, 6] = -z, x, y - shapes[voxel, 3, 1]
            rows[2, 3], rows[2, 4], rows[2, 6] = y, -x, z - shapes[voxel, 3, 2]
            miss = 0.0
            for a in range(3):
                p, q, r = shapes[voxel, a, 0], shapes[voxel, a, 1], shapes[voxel, a, 2]
                for b in range(7):
                    held[a, b] = p * rows[0, b] + q * rows[1, b] + r * rows[2, b]
                miss += held[a, 6] ** 2
            weight = 1 / (1 + miss / scale**2) ** 2
            thin = shapes[voxel, 0, 0] + shapes[voxel, 1, 1] + shapes[voxel, 2, 2]
            for a in range(2, 5) if shapes[voxel, 2, 2] > LEVEL_SHARE * thin else range(6):
                p, q, r = weight * held[0, a], weight * held[1, a], weight * held[2, a]
                for b in range(7):
                    system[a, b] += p * held[0, b] + q * held[1, b] + r * held[2, b]
            break
