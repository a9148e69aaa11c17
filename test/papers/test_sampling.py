"""Farthest points, ball query and voxel query, on every engine, against plain loops."""

import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from msgrid_ros import ops
from msgrid_ros.ops import sampling
from msgrid_ros.ops.keys import pack
from papers import direct

CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
pytestmark = pytest.mark.parametrize(
    ("engine", "device"),
    [
        ("plain", "cpu"),
        ("numba", "cpu"),
        pytest.param("auto", "cuda", marks=[pytest.mark.gpu, CUDA]),
    ],
)
SEEDS = st.integers(0, 1000)


def run(engine, device, operation, *arguments):
    with ops.use(engine), pytest.MonkeyPatch.context() as patch:
        patch.setattr(sampling, "_PAIRS", 2000)  # so that there are several chunks
        return operation(*(a.to(device) if torch.is_tensor(a) else a for a in arguments)).tolist()


def first(rows, limit):
    return [*rows, *[-1] * limit][:limit]


@given(seed=SEEDS, size=st.integers(1, 60), count=st.integers(1, 20), weighted=st.booleans())
def test_farthest_points(engine, device, seed, size, count, weighted):
    torch.manual_seed(seed)
    points = torch.randint(6, (2, size, 3)).float()  # exact, with ties and repeats
    weights = torch.randint(5, (2, size)) / 4 if weighted else torch.ones(2, size)
    expected = [direct.farthest(p, count, w) for p, w in zip(points, weights, strict=True)]
    assert run(engine, device, ops.farthest_points, points, weights, count) == expected


@given(seed=SEEDS, size=st.integers(0, 200), balls=st.integers(0, 12))
def test_ball_query(engine, device, seed, size, balls):
    torch.manual_seed(seed)
    points, centres = (torch.randint(6, (2, n, 3)).float() for n in (size, balls))
    radii = torch.randint(4, (2, balls)).float()
    expected = [
        [
            first(torch.where((points[b] - centres[b, m]).norm(dim=1) < radii[b, m])[0].tolist(), 5)
            for m in range(balls)
        ]
        for b in range(2)
    ]
    assert run(engine, device, ops.ball_query, points, centres, radii, 5) == expected


@given(seed=SEEDS, size=st.integers(0, 400), spacing=st.sampled_from([2, 8]))
def test_voxel_query(engine, device, seed, size, spacing):
    torch.manual_seed(seed)
    voxels = torch.cat([torch.randint(2, (size, 1)), torch.randint(8, (size, 3))], 1).tolist()
    rows = {voxel: row for row, voxel in enumerate(sorted(set(map(tuple, voxels))))}
    voxels = torch.tensor(list(rows), dtype=torch.int64).view(-1, 4)
    cell, scene, radii = torch.tensor([0.25, 0.25, 0.5]), torch.randint(2, (9,)), torch.rand(9) * 2
    queries = (torch.rand(9, 3) * 14 - 3) * cell
    queries[0], queries[1, 1], queries[2, 2] = -1e4, 1e5, 1e5

    expected = []
    for own, query, radius in zip(scene.tolist(), queries, radii, strict=True):
        x, y, z = (query // cell).int().tolist()
        near = [(x + i, y + j, z + k) for k, j, i in itertools.product(range(-2, 3), repeat=3)]
        near = [c for c in near if (own, *c) in rows]
        near = [c for c in near if ((torch.tensor(c) + 0.5) * cell - query).norm() <= radius]
        expected.append(first([rows[(own, *c)] for c in near], 6))
    keys = pack(voxels[:, 0], voxels[:, 1:] * spacing)
    found = run(engine, device, ops.voxel_query, keys, spacing, scene, queries, cell, radii, 2, 6)
    assert found == expected


def test_the_triton_kernel_across_several_tiles(engine, device):
    pytest.importorskip("triton")
    points, weights = torch.randint(9, (2, 5000, 3)).float(), torch.randint(5, (2, 5000)) / 4
    own = "cuda" if torch.cuda.is_available() else "cpu"  # the CPU interprets it
    for size in 1, 5, 5000:
        arguments = ops.farthest_points, points[:, :size], weights[:, :size], 8
        assert run("triton", own, *arguments) == run(engine, device, *arguments)
