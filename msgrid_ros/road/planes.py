"""Finding planes in a small sample of a cloud.

A plane is (nx, ny, nz, d) with a unit normal; a point's height above it is n · p + d.
"""

import numpy as np

from msgrid_ros import jit

SAMPLE_BITS = 11
SAMPLE_RANGE_M = 30.0
NEAR_M = 10.0
"""Points count for half at this distance, and for little beyond it."""
CARRIER_M = 3.0
"""Points count for half at this distance, and for little within it: the carrier's roof is flat."""
SLAB_M = 0.2
"""A point supports a plane less and less, up to this distance from it."""
TRIPLES = 2000
HYPOTHESES = 96
REFITS = 8


@jit.inline
def _scramble(value: np.uint64) -> np.uint64:
    value = (value ^ (value >> np.uint64(31))) * np.uint64(0x9E3779B97F4A7C15)
    return (value ^ (value >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)


@jit.serial
def draw_sample(points: np.ndarray, ego_box: np.ndarray) -> np.ndarray:
    """(4, S) rows x, y, z and weight of points near the origin, whatever order they came in.

    A hash of its coordinates sends each point to a slot, which keeps the lowest hash.
    """
    bits = points.view(np.uint32)
    lowest = np.full(1 << SAMPLE_BITS, np.uint64(0xFFFFFFFFFFFFFFFF))
    chosen = np.full(1 << SAMPLE_BITS, -1)
    for i in range(len(points)):
        code = (np.uint64(bits[i, 0]) << np.uint64(32) | np.uint64(bits[i, 1])) + np.uint64(
            bits[i, 2]
        ) * np.uint64(0x1000193)
        code = _scramble(code)
        slot = code >> np.uint64(64 - SAMPLE_BITS)
        if code < lowest[slot]:
            x, y, z = points[i, 0], points[i, 1], points[i, 2]
            if 0 < x * x + y * y + z * z < SAMPLE_RANGE_M**2 and not inside(ego_box, x, y, z):
                lowest[slot], chosen[slot] = code, i
    count = 0
    for i in chosen:
        count += i >= 0
    sample = np.empty((4, count), np.float32)
    count = 0
    for i in chosen:
        if i >= 0:
            x, y, z = points[i, 0], points[i, 1], points[i, 2]
            sample[0, count], sample[1, count], sample[2, count] = x, y, z
            sample[3, count] = _nearness(x * x + y * y + z * z)
            count += 1
    return sample


@jit.inline
def inside(box: np.ndarray, x: float, y: float, z: float) -> bool:
    """Whether a point lies in a box given by its lowest and highest corner."""
    across = (box[0] <= x) & (x <= box[3]) & (box[1] <= y) & (y <= box[4])
    return across & (box[2] <= z) & (z <= box[5])


@jit.inline
def _nearness(squared: float) -> float:
    fourth = squared * squared
    return fourth / (fourth + np.float32(CARRIER_M**4)) / (1 + fourth / np.float32(NEAR_M**4))


@jit.inline
def _closeness(height: float) -> float:
    return max(np.float32(1) - height * height * np.float32(SLAB_M**-2), np.float32(0)) ** 2


@jit.serial
def likeliest_plane(sample: np.ndarray, axis: np.ndarray, cone: float, reach: float) -> np.ndarray:
    """The best supported plane through three sample points, or zeros if there is none.

    Its normal has a cosine of at least `cone` with `axis`, and it passes within `reach` metres of
    the origin.
    """
    xs, ys, zs, weights = sample[0], sample[1], sample[2], sample[3]
    best, most, tried = np.zeros(4), 0.0, 0
    count = np.uint64(len(xs))
    for triple in range(TRIPLES if len(xs) else 0):
        code = _scramble(np.uint64(triple + 1))
        i = (code >> np.uint64(48)) * count >> np.uint64(16)
        j = (code >> np.uint64(32) & np.uint64(0xFFFF)) * count >> np.uint64(16)
        k = (code >> np.uint64(16) & np.uint64(0xFFFF)) * count >> np.uint64(16)
        ax, ay, az = xs[j] - xs[i], ys[j] - ys[i], zs[j] - zs[i]
        bx, by, bz = xs[k] - xs[i], ys[k] - ys[i], zs[k] - zs[i]
        nx, ny, nz = ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx
        along = nx * axis[0] + ny * axis[1] + nz * axis[2]
        length = np.float32(np.copysign(np.sqrt(nx * nx + ny * ny + nz * nz), along))
        nx, ny, nz = nx / length, ny / length, nz / length
        d = -(nx * xs[i] + ny * ys[i] + nz * zs[i])
        if not (along / length >= cone and abs(d) <= reach):
            continue
        support = np.float32(0)
        for n in range(len(xs)):
            support += weights[n] * _closeness(nx * xs[n] + ny * ys[n] + nz * zs[n] + d)
        if support > most:
            most = support
            best[0], best[1], best[2], best[3] = nx, ny, nz, d
        tried += 1
        if tried == HYPOTHESES:
            break
    return best


@jit.serial
def scatter_about(sample: np.ndarray, plane: np.ndarray) -> np.ndarray:
    """(4, 4) weighted sums of p pᵀ over the points p = (x, y, z, 1) that support a plane."""
    nx, ny, nz, d = plane.astype(np.float32)
    sw = sx = sy = sz = xx = xy = xz = yy = yz = zz = np.float32(0)
    for n in range(sample.shape[1]):
        x, y, z = sample[0, n], sample[1, n], sample[2, n]
        w = sample[3, n] * _closeness(nx * x + ny * y + nz * z + d)
        sw, sx, sy, sz = sw + w, sx + w * x, sy + w * y, sz + w * z
        xx, xy, xz = xx + w * x * x, xy + w * x * y, xz + w * x * z
        yy, yz, zz = yy + w * y * y, yz + w * y * z, zz + w * z * z
    return np.array(((xx, xy, xz, sx), (xy, yy, yz, sy), (xz, yz, zz, sz), (sx, sy, sz, sw)))


@jit.serial
def refit(sample: np.ndarray, plane: np.ndarray, turn: bool) -> np.ndarray:
    """The plane moved, and turned if allowed, to the least-squares fit of its supporters."""
    nx, ny, nz, d = plane[0], plane[1], plane[2], plane[3]
    for _ in range(REFITS):
        sums = scatter_about(sample, np.array((nx, ny, nz, d)))
        total = np.float64(sums[3, 3])
        if not total > 0:
            break
        x, y, z = sums[0, 3] / total, sums[1, 3] / total, sums[2, 3] / total
        if turn:  # one step of inverse iteration towards the covariance's thinnest axis
            xx, yy = sums[0, 0] / total - x * x + 1e-3, sums[1, 1] / total - y * y + 1e-3
            zz, xy = sums[2, 2] / total - z * z + 1e-3, sums[0, 1] / total - x * y
            xz, yz = sums[0, 2] / total - x * z, sums[1, 2] / total - y * z
            a, b, c = xz * yz - xy * zz, xy * yz - xz * yy, xy * xz - xx * yz
            nx, ny, nz = (
                (yy * zz - yz * yz) * nx + a * ny + b * nz,
                a * nx + (xx * zz - xz * xz) * ny + c * nz,
                b * nx + c * ny + (xx * yy - xy * xy) * nz,
            )
            length = np.sqrt(nx * nx + ny * ny + nz * nz)
            nx, ny, nz = nx / length, ny / length, nz / length
        d = -(nx * x + ny * y + nz * z)
    return np.array((nx, ny, nz, d))
