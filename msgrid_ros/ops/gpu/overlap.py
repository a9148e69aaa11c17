"""The areas that rotated footprints share, by the edge integral of `plain.footprint_overlap`."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from msgrid_ros.ops import plain
from msgrid_ros.ops.gpu.launch import blocks, launch

SIDE = 16


def footprint_overlap(a: Tensor, b: Tensor) -> Tensor:
    """`plain.footprint_overlap`, which itself runs if gradients or broadcasting are wanted."""
    if len(a) != len(b) or (torch.is_grad_enabled() and (a.requires_grad or b.requires_grad)):
        return plain.footprint_overlap(a, b)
    (scenes, rows, _), columns = a.shape, b.shape[1]
    out = a.new_empty(scenes, rows, columns)
    grid = (scenes * blocks(rows, SIDE) * blocks(columns, SIDE),)
    launch(_overlap, grid, a, b, out, rows, columns, SIDE)
    return out


@triton.jit
def _clamp(value: tl.tensor, low: tl.tensor, high: tl.tensor) -> tl.tensor:
    return tl.minimum(tl.maximum(value, low), high)


@triton.jit
def _crossings(
    start: tl.tensor, step: tl.tensor, half: tl.tensor, low: tl.tensor, high: tl.tensor
) -> tuple:
    """Where an edge enters and leaves the band within `half` of zero, between low and high."""
    rate = 1.0 / tl.where(tl.abs(step) < 1e-9, 1e-9, step)
    first, second = (
        _clamp((-half - start) * rate, low, high),
        _clamp((half - start) * rate, low, high),
    )
    return tl.minimum(first, second), tl.maximum(first, second)


@triton.jit
def shared_area(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    """The (M, N) areas for (M, 1) and (1, N) pointers to boxes."""
    yaw_a, yaw_b = tl.load(a + 8), tl.load(b + 8)
    cos, sin, cos_b, sin_b = tl.cos(yaw_a), tl.sin(yaw_a), tl.cos(yaw_b), tl.sin(yaw_b)
    turn_cos, turn_sin = cos_b * cos + sin_b * sin, sin_b * cos - cos_b * sin
    dx, dy = tl.load(b) - tl.load(a), tl.load(b + 1) - tl.load(a + 1)
    half_x, half_y = tl.load(a + 3) * 0.5, tl.load(a + 4) * 0.5
    length, width = tl.load(b + 3), tl.load(b + 4)

    # Walk anticlockwise round b from its front left corner; each edge reverses the last but one.
    run, rise = -length * turn_cos, -length * turn_sin
    next_run, next_rise = width * turn_sin, -width * turn_cos
    x = dx * cos + dy * sin - (run + next_run) * 0.5
    y = dy * cos - dx * sin - (rise + next_rise) * 0.5
    area = tl.zeros(x.shape, x.dtype)
    for _ in range(4):
        t0, t3 = _crossings(y, rise, half_y, 0.0, 1.0)
        t1, t2 = _crossings(x, run, half_x, t0, t3)
        area += rise * (
            _clamp(x + t0 * run, -half_x, half_x) * (t1 - t0)
            + _clamp(x + (t1 + t2) * 0.5 * run, -half_x, half_x) * (t2 - t1)
            + _clamp(x + t3 * run, -half_x, half_x) * (t3 - t2)
        )
        x, y = x + run, y + rise
        run, rise, next_run, next_rise = next_run, next_rise, -run, -rise
    return tl.maximum(area, 0.0)


@triton.jit(do_not_specialize=["rows", "columns"])
def _overlap(
    a: tl.tensor,
    b: tl.tensor,
    out: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    SIDE: tl.constexpr,
) -> None:
    down, across = (rows + SIDE - 1) // SIDE, (columns + SIDE - 1) // SIDE
    program = tl.program_id(0)
    scene = (program // across // down).to(tl.int64)
    row = program // across % down * SIDE + tl.arange(0, SIDE)[:, None]
    column = program % across * SIDE + tl.arange(0, SIDE)[None, :]
    area = shared_area(
        a + 9 * (scene * rows + tl.minimum(row, rows - 1)),
        b + 9 * (scene * columns + tl.minimum(column, columns - 1)),
    )
    tl.store(out + (scene * rows + row) * columns + column, area, (row < rows) & (column < columns))
