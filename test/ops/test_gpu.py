"""Triton kernels against their definitions: on a GPU if there is one, else in the interpreter."""

import os

import pytest
import torch

from msgrid_ros import ops
from msgrid_ros.ops import keys, plain
from ops import cases

gpu = pytest.importorskip("msgrid_ros.ops.gpu")
INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
DEVICE = torch.device("cpu" if INTERPRETED else "cuda")
pytestmark = [] if INTERPRETED else [pytest.mark.gpu]
needs_gpu = pytest.mark.skipif(INTERPRETED, reason="needs a GPU")

TOLERANCES = {torch.float32: 1e-5, torch.float16: 1e-3, torch.bfloat16: 8e-3}
HALVES = [torch.float16, pytest.param(torch.bfloat16, marks=needs_gpu)]
LAYERS = [(27, 8, 16), (27, 16, 16), (8, 16, 32), (27, 32, 32), (8, 32, 48), (27, 48, 48)]
LAYERS += [(5, 48, 64), (9, 64, 64), (4, 64, 96), (9, 96, 96), (3, 128, 128), (4, 7, 150)]


def moved(arguments, dtype=None):
    return [
        a.to(DEVICE, dtype if a.is_floating_point() else None) if torch.is_tensor(a) else a
        for a in arguments
    ]


def assert_near(actual, expected, dtype):
    """Overall and in the worst element, so that neither TF32 nor one wrong row can hide."""
    error, expected = actual.double() - expected.double(), expected.double()
    assert error.norm() <= TOLERANCES[dtype] * expected.norm()
    assert error.abs().max() <= 2 * TOLERANCES[dtype] * expected.abs().max()


@pytest.mark.parametrize("name", cases.CASES)
def test_kernel_matches_its_definition(name):
    cases.check(gpu, name, DEVICE)


@pytest.mark.parametrize("name", ["merge", "convolve-3-7-21-fused", "ball-max-21", "members"])
def test_inputs_need_not_be_contiguous(name):
    cases.check(gpu, name, DEVICE, lambda tensor: torch.stack([tensor, tensor], -1)[..., 0])


@pytest.mark.parametrize("dtype", [torch.float32, *HALVES], ids=str)
@pytest.mark.parametrize(("offsets", "depth", "width"), LAYERS)
def test_convolution_and_its_gradients(offsets, depth, width, dtype):
    torch.manual_seed(0)
    offsets, size = (3, 70) if INTERPRETED else (offsets, 30_011)
    table = torch.stack([torch.randperm(size) for _ in range(offsets)]).int()
    table[torch.rand(offsets, size) > 0.4] = -1
    shapes = (size, depth), (offsets, depth, width), (size, width)
    table, features, weight, gradient = moved([table, *map(torch.randn, shapes)], dtype)

    def results(engine, features, weight):
        features.requires_grad_(), weight.requires_grad_()
        with ops.use(engine):
            out = ops.convolve(features, ops.Neighbours(table, size), weight)
        return out, *torch.autograd.grad(out, (features, weight), gradient.to(out.dtype))

    expected = results("plain", features.double(), weight.double())
    actual = results("triton", features, weight.float())
    assert actual[0].dtype == dtype
    for pair in zip(actual, expected, strict=True):
        assert_near(*pair, dtype)


@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_padding_blocks_get_the_bias_and_residual(dtype):
    _, arguments = cases.build("convolve-9-64-64-fused")
    arguments[1][:, 100:] = -1
    features, table, weight, bias, residual, relu = moved(arguments, dtype)
    out = gpu.convolve(features, table, weight.float(), bias.float(), residual, relu)
    assert out.dtype == dtype
    assert_near(out, plain.convolve(features.double(), table, weight, bias, residual, relu), dtype)


@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_pooling_in_half_precision(dtype):
    values, *geometry = moved(cases.build("ball-max-16")[1])
    arguments = values.to(dtype), *geometry
    torch.testing.assert_close(gpu.ball_max(*arguments), plain.ball_max(*arguments), rtol=0, atol=0)


def test_static_merge_pads_after_the_live_rows():
    packed, values = moved(cases.build("merge")[1])
    values[packed == keys.DEAD] = torch.nan
    with torch.inference_mode(), ops.use("triton", static_shapes=True):
        results = gpu.merge(packed, values)
    paddings = keys.DEAD, 0, 0
    for actual, live, padding in zip(results, plain.merge(packed, values), paddings, strict=True):
        assert len(actual) == len(packed)
        torch.testing.assert_close(actual[: len(live)], live)
        assert (actual[len(live) :] == padding).all()


def test_long_runs_of_one_key_merge_accurately():
    torch.manual_seed(0)
    lengths = torch.tensor([256, 1, 255, 3000 if INTERPRETED else 1_000_000, 2, 700])
    packed = torch.arange(len(lengths)).repeat_interleave(lengths)
    arguments = moved([packed, 80 + torch.randn(len(packed), 3)])
    torch.testing.assert_close(gpu.merge(*arguments), plain.merge(*arguments), rtol=2e-7, atol=0)


def test_suppression_skips_dead_words_and_crosses_shares():
    torch.manual_seed(0)
    boxes, live = cases.random_boxes(1, 400, spread=20.0), torch.ones(1, 400, dtype=torch.bool)
    live[:, :31] = live[:, 64:250] = False
    boxes[~live] = torch.nan
    expected = plain.suppress(boxes, live, 0.1, 200)
    assert torch.equal(gpu.suppress(*moved([boxes, live]), 0.1, 200).cpu(), expected)


def test_members_of_a_span_longer_than_a_block():
    torch.manual_seed(0)
    positions = cases.lattice(5000, side=2)
    for limit in (100, 6000):
        arguments = positions, torch.tensor([[7, 4900]]), torch.zeros(1, 3), torch.eye(3)[None]
        arguments += torch.full((1, 3), 1.7), limit
        assert torch.equal(gpu.members(*moved(arguments)).cpu(), plain.members(*arguments))


@needs_gpu
@pytest.mark.parametrize(
    "case",
    [
        lambda: cases.merge(700_001, 7, side=60),
        lambda: cases.lookup(400_000, 27, dead=5000, side=90),
        lambda: cases.members(40_000, 100, 128),
        lambda: cases.ball_max(50, 256, 32, queries=280),
        lambda: cases.footprint_overlap(700, 45),
        lambda: cases.suppress(4096, 0.3, 128),
        lambda: cases.suppress(9000, 0.7, 64),
    ],
    ids=["merge", "lookup", "members", "ball-max", "overlap", "suppress", "suppress-more"],
)
def test_full_sizes_match_and_repeat_exactly(case):
    torch.manual_seed(0)
    name, arguments = case()
    kernel, arguments = getattr(gpu, name), moved(arguments)
    actual = kernel(*arguments)
    torch.testing.assert_close(actual, getattr(plain, name)(*arguments), rtol=1e-4, atol=1e-4)
    torch.testing.assert_close(kernel(*arguments), actual, rtol=0, atol=0)


@pytest.mark.parametrize("name", ["merge", "overlap"])
def test_gradients_are_never_dropped(name):
    operation, arguments = cases.build(name)
    first, second = moved(arguments)
    out = getattr(gpu, operation)(first, second.requires_grad_())
    assert (out[1] if name == "merge" else out).requires_grad


@pytest.mark.parametrize(
    "size", [0, 1, 16, 17, 700, *(pytest.param(n, marks=needs_gpu) for n in (65_536, 130_001))]
)
def test_sort_is_stable_and_puts_dead_keys_last(size):
    from msgrid_ros.ops.gpu.sort import sort

    torch.manual_seed(0)
    packed = cases.random_keys(size, side=5)
    packed[torch.rand(size) < 0.2] = packed[size // 2 : size * 3 // 4] = keys.DEAD
    (ordered, order), expected = sort(packed.to(DEVICE)), packed.sort(stable=True)
    assert torch.equal(ordered.cpu(), expected.values)
    live = expected.values != keys.DEAD
    assert torch.equal(order.cpu()[live], expected.indices[live])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
@pytest.mark.parametrize(
    ("inputs", "outputs", "activation"),
    [(3, 32, None), (24, 32, "relu"), (48, 96, "gelu"), (70, 35, None), (192, 1, "relu")],
)
def test_linear_layer_in_half_precision(inputs, outputs, activation, dtype):
    torch.manual_seed(0)
    x = torch.randn(3, 37 if INTERPRETED else 9001, inputs).half().to(DEVICE, dtype)
    weight, bias = moved([torch.randn(outputs, inputs), torch.randn(outputs)], torch.float16)
    with torch.no_grad():
        out = gpu.linear(x, weight, bias if activation else None, activation)
    expected = plain.linear(
        x.double(), weight.double(), bias.double() if activation else None, activation
    )
    assert out.dtype == torch.float16
    assert_near(out, expected, torch.float16)
