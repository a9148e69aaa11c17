"""The operations and their gradients against calculations that share no code with them."""

import importlib.util
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import conv3d

from msgrid_ros import ops
from msgrid_ros.ops import keys, plain
from ops import cases

ENGINES = ["plain", "numba"]
NEEDS_SPCONV = pytest.mark.skipif(not importlib.util.find_spec("spconv"), reason="needs spconv")
SIDE = 8


@pytest.mark.parametrize("engine", [*ENGINES, pytest.param("spconv", marks=NEEDS_SPCONV)])
@pytest.mark.parametrize(
    ("size", "padding", "stride"), [(3, 1, 1), (2, 0, 2), (3, 1, 2)], ids=["same", "halve", "wide"]
)
def test_sparse_convolution_equals_a_dense_one(engine, size, padding, stride):
    torch.manual_seed(0)
    inputs = cases.random_keys(250, SIDE).unique()
    outputs = keys.snap(inputs, (stride,) * 3).unique()
    features = torch.randn(len(inputs), 5, requires_grad=True)
    weight = torch.randn(size**3, 5, 18, requires_grad=True)
    bias = torch.randn(18, requires_grad=True)
    residual = torch.randn(len(outputs), 18, requires_grad=True)

    scene, cells = keys.unpack(inputs)
    grid = torch.zeros(2, SIDE, SIDE, SIDE, 5).index_put((scene, *cells.T), features)
    filters = weight.permute(2, 1, 0).unflatten(2, (size,) * 3)
    dense = conv3d(grid.movedim(4, 1), filters, bias, stride, padding).movedim(1, 4)
    scene, cells = keys.unpack(outputs)
    expected = (dense[(scene, *(cells // stride).T)] + residual).relu()

    with ops.use(engine):
        steps = keys.window((size,) * 3, (-padding,) * 3, (1, 1, 1), cases.CPU)
        neighbours = ops.Neighbours(ops.lookup(inputs, outputs, steps), len(inputs))
        actual = ops.convolve(features, neighbours, weight, bias, residual, relu=True)
        with torch.no_grad():
            fused = ops.convolve(features, neighbours, weight, bias, residual, relu=True)
    torch.testing.assert_close(fused, expected, rtol=1e-4, atol=1e-4)
    cases.assert_same_with_gradients(actual, expected, (features, weight, bias, residual))


@pytest.mark.parametrize("engine", ENGINES)
def test_ball_max_and_its_gradient_equal_a_masked_maximum(engine):
    _, (values, positions, counts, queries, radii) = cases.build("ball-max-21")
    values = torch.randn_like(values).requires_grad_()
    near = torch.cdist(queries.double(), positions.double()) < radii[:, None] - 1e-6
    near &= torch.arange(values.shape[1]) < counts[:, None, None]
    expected = values[:, None].where(near[..., None], -torch.inf).amax(dim=2).nan_to_num(neginf=0)
    with ops.use(engine):
        actual, filled = ops.ball_max(values, positions, counts, queries, radii)
    assert torch.equal(filled[..., 0], near.any(dim=2)) and filled.any()
    cases.assert_same_with_gradients(actual, expected, values)


@given(st.lists(st.integers(0, keys.DEAD - 1) | st.integers(0, 5), max_size=30))
def test_merge_sorts_any_keys(numbers):
    values = torch.arange(len(numbers), dtype=torch.float32)[:, None]
    unique, means, _ = ops.merge(torch.tensor(numbers, dtype=torch.int64), values)
    assert unique.tolist() == sorted(set(numbers))
    rows = [[row for row, number in enumerate(numbers) if number == key] for key in unique.tolist()]
    assert means[:, 0].tolist() == pytest.approx([np.mean(group) for group in rows])


@given(*[st.sets(st.integers(-40, 40), max_size=size) for size in (60, 20, 9)])
def test_lookup_finds_any_steps(known, queries, steps):
    known, queries, steps = sorted(known), sorted(queries), sorted(steps)
    table = ops.lookup(*(torch.tensor(x, dtype=torch.int64) for x in (known, queries, steps)))
    rows = {key: row for row, key in enumerate(known)}
    assert table.tolist() == [[rows.get(query + step, -1) for query in queries] for step in steps]


def outline(x, y, length, width, yaw):
    corners = [(1, 1), (-1, 1), (-1, -1), (1, -1)]
    turn = complex(math.cos(yaw), math.sin(yaw))
    return [complex(x, y) + turn * complex(a * length, b * width) / 2 for a, b in corners]


def edges(polygon):
    return zip(polygon, polygon[1:] + polygon[:1], strict=True)


def clipped_area(polygon, window):
    """Sutherland and Hodgman's clipping, then the shoelace formula."""
    for start, end in edges(window):
        kept = []
        for p, q in edges(polygon):
            left_p, left_q = (((point - start) / (end - start)).imag for point in (p, q))
            if left_p >= 0:
                kept.append(p)
            if (left_p >= 0) != (left_q >= 0):
                kept.append(p + (q - p) * (left_p / (left_p - left_q)))
        polygon = kept
    return sum((p.conjugate() * q).imag for p, q in edges(polygon)) / 2


PLACES = st.floats(-2, 2) | st.sampled_from([0.0, 1.0])
SIZES = st.floats(0.1, 6) | st.sampled_from([1.0, 2.0])
YAWS = st.floats(-7, 7) | st.sampled_from([0, math.pi / 2, math.pi, math.pi / 4])
FOOTPRINTS = st.lists(st.tuples(PLACES, PLACES, SIZES, SIZES, YAWS), min_size=2, max_size=6)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.float64, 1e-7)])
@given(footprints=FOOTPRINTS)
def test_overlap_equals_polygon_clipping(engine, dtype, tolerance, footprints):
    boxes = torch.zeros(1, len(footprints), 9, dtype=dtype)
    boxes[0, :, [0, 1, 3, 4, 8]] = torch.tensor(footprints, dtype=dtype)
    expected = [[clipped_area(outline(*a), outline(*b)) for b in footprints] for a in footprints]
    with ops.use(engine):
        np.testing.assert_allclose(ops.footprint_overlap(boxes, boxes)[0], expected, atol=tolerance)


def test_suppression_keeps_a_box_whose_only_rival_was_suppressed():
    boxes = torch.tensor([[[x, 0, 0, 4, 2, 1, 0, 0, 0.0] for x in (0, 2, 4, 4, 30)]])
    live = torch.tensor([[True, True, True, True, False]])
    assert plain.suppress(boxes, live, 0.1, 3).tolist() == [[0, 2, -1]]
