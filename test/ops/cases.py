"""Inputs for every operation, and the check that holds an engine's kernel to its definition."""

from functools import partial

import torch

from msgrid_ros.ops import keys, plain

CPU = torch.device("cpu")
WINDOWS = {
    27: ((3, 3, 3), (-1, -1, -1)),
    9: ((3, 3, 1), (-1, -1, 0)),
    8: ((2, 2, 2), (0, 0, 0)),
    5: ((1, 1, 5), (0, 0, 0)),
    4: ((2, 2, 1), (0, 0, 0)),
    3: ((1, 1, 3), (0, 0, -1)),
}


def random_keys(n, side=12):
    """Unsorted keys with repeats, in two scenes."""
    return keys.pack(torch.randint(2, (n,)), torch.randint(side, (n, 3)))


def random_table(offsets, inputs, outputs):
    """About a third full, with an empty offset and a full one."""
    table = torch.randint(max(inputs, 1), (offsets, outputs), dtype=torch.int32)
    table[1:][torch.rand(offsets - 1, outputs) > 0.35] = -1
    table[-1] = -1
    return table


def random_boxes(*shape, spread=8.0):
    low = torch.tensor([-spread, -spread, -1, 0.4, 0.4, 1, 0, 0, -7])
    high = torch.tensor([spread, spread, 1, 6, 2.5, 2, 0, 0, 7])
    return low + (high - low) * torch.rand(*shape, 9)


def lattice(*shape, side):
    """Coordinates whose squared distances are exact, so that a boundary is not left to rounding."""
    return torch.randint(-8 * side, 8 * side, (*shape, 3)) / 8


def bin_points(n):
    """Some are out of the grid or of range, and the last is padding."""
    points = torch.randn(n, 7) * torch.tensor([6, 6, 1, 2, 0.2, 0.2, 1])
    points[n - 1 :] = torch.nan
    grid = torch.tensor([[-8, -9, 0.15], [0.1, 0.2, 0.15], [160, 90, 20]])
    return "bin_points", (points, torch.randint(3, (n,)), *grid, 10.0)


def merge(n, channels, dead=0.1, side=12):
    packed = random_keys(n, side).masked_fill(torch.rand(n) < dead, keys.DEAD)
    return "merge", (packed, torch.randn(n, channels))


def describe_voxels(n, side):
    _, (points, scene, corner, size, shape, _) = bin_points(n)
    packed, values = plain.bin_points(
        points * torch.tensor([9, 9, 1, 1, 1, 1, 1]), scene, corner * 12, size, shape * 12, 200.0
    )
    packed, means, _ = plain.merge(keys.snap(packed, (side,) * 3), values)
    return "describe_voxels", (packed, means, corner * 12, size, side)


def lookup(n, offsets, spacing=1, dead=0, side=12):
    known = random_keys(n, side).unique()
    queries = keys.snap(known, (spacing,) * 3).unique()
    padding = torch.full((dead,), keys.DEAD)
    steps = keys.window(*WINDOWS[offsets], (spacing,) * 3, CPU)
    return "lookup", (torch.cat([known, padding]), torch.cat([queries, padding]), steps)


def search(n, side):
    """As from voxels to their blocks, with some queries that are in no block."""
    fine = random_keys(n, side).unique()
    queries = torch.cat([keys.snap(fine, (4, 4, 4)), fine[:9], torch.tensor([keys.DEAD])])
    return "search", (queries[: len(fine)].unique(), queries)


def convolve(offsets, depth, width, outputs=300, fused=False):
    inputs = outputs * 2 // 3 + bool(outputs)
    weight = torch.randn(offsets, depth, width) / depth**0.5
    extras = (torch.randn(width), torch.randn(outputs, width), True) if fused else ()
    table = random_table(offsets, inputs, outputs)
    return "convolve", (torch.randn(inputs, depth), table, weight, *extras)


def weight_gradient(offsets, depth, width, outputs=300):
    _, (features, table, _) = convolve(offsets, depth, width, outputs)
    gradient = torch.randn(outputs, width) / max(outputs, 1) ** 0.5
    return "convolve_weight_gradient", (features, table, gradient)


def members(n, boxes, limit):
    positions = lattice(n, side=6)
    positions = positions[positions[:, 0].argsort()]
    spans = torch.tensor([[0, n], [0, n // 2], [n // 3, n], [n // 2, n // 2]]).repeat(boxes, 1)
    axes = torch.linalg.qr(torch.randn(boxes, 3, 3)).Q
    reach = 0.2 + 3 * torch.rand(boxes, 3)
    return "members", (positions, spans[:boxes], lattice(boxes, side=5), axes, reach, limit)


def describe_members(n, boxes, slots, channels):
    rows = torch.randint(-n // 2, n, (boxes, slots), dtype=torch.int32).clamp(min=-1)
    axes = torch.linalg.qr(torch.randn(boxes, 3, 3)).Q
    places = torch.randn(n, 3) * torch.rand(n, 1) ** 4 * 30
    return "describe_members", (
        torch.randn(n, channels),
        places,
        rows,
        random_boxes(boxes, spread=1),
        axes,
    )


def ball_max(boxes, slots, channels, queries=35):
    values = torch.randint(-9, 9, (boxes, slots, channels)) / 4  # many ties
    counts = torch.randint(slots + 1, (boxes,))
    counts[:1], counts[1:2] = slots, 0
    radii = torch.randint(2, 12, (queries,)) / 8
    places = lattice(boxes, slots, side=2), lattice(boxes, queries, side=2)
    return "ball_max", (values, places[0], counts, places[1], radii)


def footprint_overlap(m, n, dtype=torch.float32):
    a, b = random_boxes(2, m).to(dtype), random_boxes(2, n).to(dtype)
    b[:, : min(m, n) // 2] = a[:, : min(m, n) // 2]
    return "footprint_overlap", (a, b)


def suppress(n, threshold, limit):
    return "suppress", (random_boxes(2, n), torch.rand(2, n) < 0.8, threshold, limit)


def linear(rows, inputs, outputs, activation=None, bias=True):
    weight = 2 * torch.randn(outputs, inputs) / inputs**0.5
    x = torch.randn(*rows, inputs)
    return "linear", (x, weight, torch.randn(outputs) if bias else None, activation)


def attention(boxes, groups, heads, channels, spread=1):
    return "attention", (spread * torch.randn(boxes, sum(groups), 3, heads, channels), groups)


CPU_CASES = {  # only the CPU has kernels for these
    "search": partial(search, 3000, 40),
    "search-one": partial(search, 1, 9),
    "linear-48-96-gelu": partial(linear, (3, 70), 48, 96, "gelu"),
    "linear-7-35-relu": partial(linear, (131,), 7, 35, "relu"),
    "linear-no-bias": partial(linear, (2, 90), 48, 144, bias=False),
    "linear-vector": partial(linear, (), 64, 1),
    "linear-empty": partial(linear, (0, 5), 16, 16),
    "attention": partial(attention, 3, [64, 216], 2, 24),
    "attention-odd": partial(attention, 2, [1, 27], 3, 5),
    "attention-peaked": partial(attention, 1, [40], 1, 8, spread=6),
    "attention-empty": partial(attention, 0, [8], 2, 24),
}
CASES = {
    "bin": partial(bin_points, 900),
    "bin-empty": partial(bin_points, 0),
    "describe-voxels": partial(describe_voxels, 900, 1),
    "describe-blocks": partial(describe_voxels, 900, 4),
    "describe-no-voxels": partial(describe_voxels, 0, 1),
    "describe-members-16": partial(describe_members, 300, 5, 40, 16),
    "describe-members-21": partial(describe_members, 7, 2, 9, 21),
    "describe-no-members": partial(describe_members, 7, 0, 9, 16),
    "merge": partial(merge, 2000, 5),
    "merge-wide-range": partial(merge, 500, 3, side=8000),
    "merge-no-values": partial(merge, 300, 0),
    "merge-all-dead": partial(merge, 20, 4, dead=2),
    "merge-empty": partial(merge, 0, 4),
    **{f"lookup-{k}": partial(lookup, 900, k) for k in WINDOWS},
    "lookup-spaced": partial(lookup, 3000, 27, spacing=2),
    "lookup-padded": partial(lookup, 200, 27, dead=9),
    "lookup-scattered": partial(lookup, 400, 27, side=60),
    "lookup-one": partial(lookup, 1, 27),
    "lookup-empty": partial(lookup, 0, 27),
    "convolve-27-4-16": partial(convolve, 27, 4, 16),
    "convolve-27-32-32-fused": partial(convolve, 27, 32, 32, fused=True),
    "convolve-8-32-48": partial(convolve, 8, 32, 48, outputs=1100),
    "convolve-9-64-64-fused": partial(convolve, 9, 64, 64, fused=True),
    "convolve-4-64-96": partial(convolve, 4, 64, 96),
    "convolve-3-7-21-fused": partial(convolve, 3, 7, 21, fused=True),
    "convolve-one": partial(convolve, 5, 16, 4, outputs=1),
    "convolve-empty": partial(convolve, 27, 16, 16, outputs=0, fused=True),
    "weight-gradient-27-4-16": partial(weight_gradient, 27, 4, 16),
    "weight-gradient-8-32-48": partial(weight_gradient, 8, 32, 48, outputs=2500),
    "weight-gradient-4-64-96": partial(weight_gradient, 4, 64, 96),
    "weight-gradient-3-7-21": partial(weight_gradient, 3, 7, 21),
    "weight-gradient-empty": partial(weight_gradient, 9, 16, 16, outputs=0),
    "members": partial(members, 1500, 9, 256),
    "members-thinned": partial(members, 1500, 9, 16),
    "members-no-rows": partial(members, 0, 3, 16),
    "members-no-boxes": partial(members, 100, 0, 16),
    "ball-max-16": partial(ball_max, 5, 64, 16),
    "ball-max-48": partial(ball_max, 3, 150, 48),
    "ball-max-21": partial(ball_max, 3, 9, 21),
    "ball-max-no-boxes": partial(ball_max, 0, 64, 16),
    "overlap": partial(footprint_overlap, 30, 41),
    "overlap-float64": partial(footprint_overlap, 30, 41, torch.float64),
    "overlap-empty": partial(footprint_overlap, 0, 4),
    "suppress": partial(suppress, 150, 0.1, 100),
    "suppress-limited": partial(suppress, 150, 0.5, 12),
    "suppress-empty": partial(suppress, 0, 0.1, 4),
}


def build(name):
    """A case's operation and its arguments, the same each time."""
    torch.manual_seed(0)
    return (CASES | CPU_CASES)[name]()


def check(module, name, device=CPU, prepare=lambda tensor: tensor):
    """Run a case on `module`, with each tensor passed through `prepare`."""
    operation, arguments = build(name)
    expected = getattr(plain, operation)(*arguments)
    moved = [prepare(a.to(device)) if torch.is_tensor(a) else a for a in arguments]
    actual = getattr(module, operation)(*moved)
    torch.testing.assert_close(
        actual, expected, rtol=1e-4, atol=1e-4, check_device=False, equal_nan=True
    )


def assert_same_with_gradients(actual, expected, inputs):
    direction = torch.randn_like(expected)
    both = [(out, torch.autograd.grad(out, inputs, direction)) for out in (actual, expected)]
    torch.testing.assert_close(*both, rtol=1e-4, atol=1e-4)
