"""The overlap of footprints, and suppression. Both compute in float64."""

import math

import numpy as np
import torch
from torch import Tensor

from msgrid_ros.ops import plain
from msgrid_ros.ops.cpu.arrays import array, carry_gradient
from msgrid_ros.runtime import jit

_LEAST_STEP_M = 1e-12
"""Stands in for an edge's run or rise of zero."""


def footprint_overlap(a: Tensor, b: Tensor) -> Tensor:
    if carry_gradient(a, b) or len(a) != len(b):
        return plain.footprint_overlap(a, b)
    return torch.from_numpy(_overlaps(array(a, np.float64), array(b, np.float64))).to(a.dtype)


def suppress(boxes: Tensor, live: Tensor, threshold: float, limit: int) -> Tensor:
    kept = np.full((len(boxes), limit), -1, np.int64)
    _suppress(array(boxes, np.float64), array(live, np.bool_), float(threshold), kept)
    return torch.from_numpy(kept)


@jit.serial
def _overlaps(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    areas = np.empty((len(a), a.shape[1], b.shape[1]))
    for scene in range(len(a)):
        first, second = a[scene], b[scene]
        for m in range(len(first)):
            for n in range(len(second)):
                apart = _apart(first, m, second, n)
                areas[scene, m, n] = 0.0 if apart else _shared_area(first[m], second[n])
    return areas


@jit.serial
def _suppress(boxes: np.ndarray, live: np.ndarray, threshold: float, kept: np.ndarray) -> None:
    for scene in range(len(boxes)):
        ranked, count = boxes[scene], 0
        for n in range(len(ranked)):
            if count == kept.shape[1]:
                break
            survives = live[scene, n]
            for slot in range(count):
                if not survives:
                    break
                m = kept[scene, slot]
                if not _apart(ranked, m, ranked, n):
                    shared = _shared_area(ranked[m], ranked[n])
                    both = ranked[m, 3] * ranked[m, 4] + ranked[n, 3] * ranked[n, 4]
                    survives = shared <= threshold * (both - shared)
            if survives:
                kept[scene, count] = n
                count += 1


@jit.inner
def _apart(a: np.ndarray, m: int, b: np.ndarray, n: int) -> bool:
    """Whether circles around two footprints miss each other, as (r + s)² ≤ 2 (r² + s²)."""
    diagonals = a[m, 3] ** 2 + a[m, 4] ** 2 + b[n, 3] ** 2 + b[n, 4] ** 2
    return (a[m, 0] - b[n, 0]) ** 2 + (a[m, 1] - b[n, 1]) ** 2 > diagonals / 2


@jit.inner
def _shared_area(a: np.ndarray, b: np.ndarray) -> float:
    """The sum over b's edges that `plain.footprint_overlap` explains."""
    cos, sin, dx, dy = math.cos(a[8]), math.sin(a[8]), b[0] - a[0], b[1] - a[1]
    centre_x, centre_y = dx * cos + dy * sin, dy * cos - dx * sin
    cos, sin = math.cos(b[8] - a[8]), math.sin(b[8] - a[8])
    half_x, half_y, area = a[3] / 2, a[4] / 2, 0.0
    along, across = b[3] / 2, -b[4] / 2
    x, y = centre_x + along * cos - across * sin, centre_y + along * sin + across * cos
    for edge in range(4):
        along, across = (-along, across) if edge % 2 else (along, -across)
        run = centre_x + along * cos - across * sin - x
        rise = centre_y + along * sin + across * cos - y
        t0, t3 = _crossings(y, rise, half_y, 0.0, 1.0)
        t1, t2 = _crossings(x, run, half_x, t0, t3)
        for t, length in ((t0, t1 - t0), ((t1 + t2) / 2, t2 - t1), (t3, t3 - t2)):
            area += min(max(x + t * run, -half_x), half_x) * length * rise
        x, y = x + run, y + rise
    return 0.0 if area < 0 else area


@jit.inner
def _crossings(
    start: float, step: float, half: float, low: float, high: float
) -> tuple[float, float]:
    """When `start + t * step` enters and leaves ±half, with t held between low and high."""
    step = _LEAST_STEP_M if abs(step) < _LEAST_STEP_M else step
    first, second = (-half - start) / step, (half - start) / step
    return min(max(min(first, second), low), high), min(max(max(first, second), low), high)
