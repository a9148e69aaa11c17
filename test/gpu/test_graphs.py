"""The GPU pipeline. Without a GPU, all of it but the graph itself runs in the interpreter."""

import copy
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch

from msgrid_ros import ops
from msgrid_ros.errors import MsgridError
from msgrid_ros.model.network import Network
from msgrid_ros.model.scout import ScoutSettings
from msgrid_ros.model.settings import ModelSettings
from msgrid_ros.model.sparse import SparseLayer, Voxels
from msgrid_ros.model.values import Cloud
from msgrid_ros.runtime import graphs, selfcheck
from msgrid_ros.runtime.choice import create_runner
from msgrid_ros.runtime.runner import Runner
from ops import cases

pytest.importorskip("triton")
INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
DEVICE = torch.device("cpu" if INTERPRETED else f"cuda:{torch.cuda.device_count() - 1}")
pytestmark = [] if INTERPRETED else [pytest.mark.gpu]
needs_gpu = pytest.mark.skipif(INTERPRETED, reason="needs a GPU")

SCENE = selfcheck.scene(cars=2, points_each=30)


@pytest.fixture
def network(request):
    """Untrained, with gains that keep its layers alive and spread its scores."""
    torch.manual_seed(0)
    settings = ModelSettings()
    settings = replace(
        settings,
        proposals=replace(settings.proposals, limit=4),
        surface=replace(settings.surface, grids=(2, 3)),
    )
    if getattr(request, "param", "") == "grown":
        settings = replace(
            settings,
            first=replace(
                settings.first, scout=ScoutSettings(widths=(16, 16), keep_above=0.5, by_block=True)
            ),
            proposals=replace(settings.proposals, runner_up=True),
            surface=replace(settings.surface, sized_grids=(8, 24)),
            head=replace(settings.head, verdict=True),
        )
    network = Network(settings)
    with torch.no_grad():
        for name, parameter in network.first.named_parameters():
            if name.endswith("weight") and "norm" not in name:
                parameter *= 2
        if scout := network.first.scout:  # so that it drops some cells and speaks of the others
            scout.foreground[-1].weight.normal_()
            scout.by_block.weight.normal_(std=0.3)
            scout.context.weight.normal_(std=0.1)
            logits = scout.eval()(network.first.grid(cloud_of(SCENE)))[1].logits
            scout.foreground[-1].bias -= logits.flatten().sort().values[5:7].mean()
    return network.eval()


def cloud_of(points):
    return Cloud(torch.from_numpy(points), torch.zeros(len(points), dtype=torch.int64), 1)


def half_precision(network):
    """Autocast rounds a sparse layer's input on a GPU alone; a hook does it in the interpreter."""
    forward = graphs.HalfPrecision(network.to(DEVICE))
    if INTERPRETED:
        for layer in forward.network.modules():
            if isinstance(layer, SparseLayer):
                layer.register_forward_pre_hook(lambda _, x: (x[0].half(), *x[1:]))
    return forward


def on_cpu(network, points):
    return Runner(copy.deepcopy(network), "cpu", "plain")(points, 0.0)


def assert_same(actual, expected):
    live = expected.scores > 0
    assert live.any()
    for part, wanted in zip(actual, expected, strict=True):
        np.testing.assert_allclose(part[actual.scores > 0], wanted[live], atol=0.03)


def break_convolution(monkeypatch):
    """Make the kernel miss half of its neighbours."""
    from msgrid_ros.ops.gpu.convolve import _convolve

    def run(features, table, weight, bias, residual, out, size, offsets, *args, **options):
        return real(
            features, table, weight, bias, residual, out, size, offsets // 2, *args, **options
        )

    real = _convolve.run
    monkeypatch.setattr(_convolve, "run", run)


@pytest.mark.parametrize("network", ["first", "grown"], indirect=True)
def test_padded_half_precision_pipeline_agrees_with_the_cpu(network):
    expected = on_cpu(network, SCENE)
    padded = torch.full((140, 7), torch.nan)
    padded[: len(SCENE)] = torch.from_numpy(SCENE)
    table = half_precision(network)(padded.to(DEVICE))
    assert table.isfinite().all()
    assert_same(graphs.unpack(table.cpu().numpy()), expected)


@pytest.mark.slow
def test_a_crowd_is_noticed_in_the_graph_and_then_answered_whole(network):
    with torch.no_grad():
        network.first.classify[-1].bias += 4
    expected, forward = on_cpu(network, SCENE), half_precision(network)
    assert (expected.scores > 0).sum() > network.settings.proposals.limit
    points = torch.from_numpy(SCENE).to(DEVICE)
    assert graphs.unpack(forward(points).cpu().numpy()) is None
    found = forward.eagerly(points, 0.0)
    places = [np.sort(each.boxes[each.scores > 0, :2], axis=0) for each in (found, expected)]
    np.testing.assert_allclose(*places, atol=0.05)


def test_the_check_passes_good_kernels_and_catches_a_broken_one(network, monkeypatch):
    points = torch.from_numpy(SCENE).to(DEVICE)
    expected = selfcheck.reference(network.to(DEVICE), points)
    assert expected.second is not None
    with half_precision(network).running(DEVICE) as tuned:
        selfcheck.compare(tuned, points, expected)
        break_convolution(monkeypatch)
        with pytest.raises(selfcheck.MismatchError, match="level 0"):
            selfcheck.compare(tuned, points, expected)


@needs_gpu
def test_graphs_of_any_size_from_any_thread(network):
    expected = on_cpu(network, SCENE)
    runner = create_runner(network, str(DEVICE), "auto")
    runner.warm_up(selfcheck.scene())
    assert runner.engine == "triton"
    first = runner(SCENE, 0.0)
    assert_same(first, expected)
    assert not len(runner(SCENE[:0], 0.0).boxes)

    clouds = [np.tile(SCENE, (copies, 1)) for copies in (500, 1, 3000, 5000, 1000)]
    with ThreadPoolExecutor(2) as threads:
        for answer in threads.map(runner, clouds, [0.0] * len(clouds)):
            assert_same(answer, expected)
    for part, again in zip(first, runner(SCENE, 0.0), strict=True):
        np.testing.assert_array_equal(part, again)


@needs_gpu
def test_a_broken_kernel_is_refused_by_name_and_avoided_by_auto(network, monkeypatch):
    expected = on_cpu(network, SCENE)
    break_convolution(monkeypatch)
    for device, engine in ("auto", "numba"), (str(DEVICE), "plain"):
        runner = create_runner(network, device, "auto")
        assert_same(runner(SCENE, 0.0), expected)
        assert runner.engine == engine
        assert "failed its check" in runner.warning
    with pytest.raises(MsgridError, match="triton failed its check"):
        create_runner(network, "auto", "triton")


@needs_gpu
def test_a_network_that_cannot_be_captured_runs_eagerly(network):
    network.first.capturable = False
    expected = on_cpu(network, SCENE)
    runner = create_runner(network, str(DEVICE), "auto")
    assert_same(runner(SCENE, 0.0), expected)
    assert runner.engine == "triton"


@needs_gpu
def test_the_cloud_after_one_too_large_for_memory_works(network):
    runner = create_runner(network, str(DEVICE), "auto")
    before = runner(SCENE, 0.0)
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved(DEVICE) + (32 << 20)
    total = torch.cuda.get_device_properties(DEVICE).total_memory
    torch.cuda.set_per_process_memory_fraction(allowed / total, DEVICE)
    try:
        with pytest.raises(MsgridError, match="too little free memory"):
            runner(np.tile(SCENE, (15_000, 1)), 0.0)
        assert_same(runner(SCENE, 0.0), before)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0, DEVICE)


def test_a_submanifold_table_is_its_own_mirror_image():
    torch.manual_seed(0)
    keys = cases.random_keys(900).unique()
    for window in (3, 3, 3), (3, 3, 1):
        mutual = Voxels(keys, torch.empty(len(keys), 0)).neighbours(window)
        assert torch.equal(mutual.transposed, ops.Neighbours(mutual.table, len(keys)).transposed)
