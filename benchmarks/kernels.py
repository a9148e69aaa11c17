"""The CPU kernels: against the machine's matrix peak, and against spconv."""

import sys
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from types import FrameType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmarks.baseline import Baseline
from benchmarks.bench import Bench, milliseconds, spread
from benchmarks.script import Rows, Tables
from msgrid_ros.model.papers.pgrcnn.sparse_backbone import SparseBackbone
from msgrid_ros.model.sparse import Voxels
from msgrid_ros.model.values import Cloud
from msgrid_ros.ops import cpu
from msgrid_ros.ops.keys import unpack
from msgrid_ros.ops.spconv import one_thread
from msgrid_training.perturb import KITTI_HEIGHT_M

Call = tuple[str, dict[str, Any]]


def rates(bench: Bench) -> Tables:
    """Every kernel call of a 360° scan is recorded, and then timed by itself."""
    peaks = _matrix_peaks()
    yield "Dense float32 matrix products", {name: {"GFLOP/s": rate} for name, rate in peaks.items()}
    times: Counter[str] = Counter()
    work: Counter[str] = Counter()
    for points in bench.whole:
        for name, arguments in _record(partial(bench.detector, points)):
            kernel = partial(getattr(cpu, name), **arguments)
            with torch.inference_mode():
                samples = sorted(milliseconds(kernel) for _ in range(bench.rounds))
            times[name] += samples[len(samples) // 2]
            work[name] += _flop(name, arguments)
    rows: Rows = {}
    for name, total in times.most_common():
        rows[name] = {"ms a scan": total / len(bench.whole)}
        if rate := work[name] / total / 1e6:
            rows[name] |= {"GFLOP/s": rate, "% of peak": 100 * rate / max(peaks.values())}
    yield "Kernels on a 360° scan, against the faster of those", rows


def backbone(bench: Bench) -> Tables:
    """The same voxels and weights in, the same features out; each side builds its rule books."""
    ours, theirs = SparseBackbone().eval(), Baseline()
    theirs.take_weights(ours)
    inputs = [ours.voxelise(_cloud(points)) for points in bench.camera]
    as_theirs = [(x, _indices(voxels)) for voxels, x in inputs]
    forward = torch.inference_mode()(lambda voxels: ours(*voxels)[-1])
    times = bench.race({"spconv": (theirs.backbone, as_theirs), "ours": (forward, inputs)})
    flop = [sum(_flop(*call) for call in _record(partial(forward, x))) for x in inputs]

    with one_thread():
        expected = theirs.backbone(as_theirs[0])
    voxels, features = forward(inputs[0])
    actual = theirs.spconv.SparseConvTensor(features, _indices(voxels), expected.spatial_shape, 1)
    difference = (actual.dense() - expected.dense()).abs().max() / expected.features.max()
    ratios = {name: float(np.median(times["spconv"]) / np.median(times[name])) for name in times}
    rows: Rows = {name: spread(times[name]) | {"times faster": ratios[name]} for name in times}
    rows["ours"]["relative difference"] = f"{difference:.0e}"
    yield f"The grid paper's sparse backbone, {np.median(flop) / 1e9:.1f} GFLOP a camera view", rows


def _cloud(scan: np.ndarray) -> Cloud:
    """As on a level road."""
    points = torch.zeros(len(scan), 7)
    points[:, [0, 1, 2, 6]] = torch.from_numpy(scan)
    points[:, 2:4] = points[:, 2:3] + KITTI_HEIGHT_M
    return Cloud(points, torch.zeros(len(scan), dtype=torch.int64), 1)


def _indices(voxels: Voxels) -> Tensor:
    scene, cells = unpack(voxels.keys)
    return torch.column_stack([scene, (cells // torch.tensor(voxels.spacing)).flip(1)]).int()


def _matrix_peaks() -> dict[str, float]:
    """PyTorch's BLAS does not use every processor's widest vectors, so NumPy's is tried as well."""
    side = 2048
    matrix = torch.randn(side, side)
    products = {"torch.mm": (torch.mm, matrix), "numpy.matmul": (np.matmul, matrix.numpy())}
    peaks = {
        name: 2e-6 * side**3 / min(milliseconds(multiply, x, x) for _ in range(10))
        for name, (multiply, x) in products.items()
    }
    time.sleep(0.5)  # until the idle threads of NumPy's BLAS have stopped spinning
    return peaks


def _record(run: Callable[[], object]) -> list[Call]:
    codes, calls = {f.__code__ for f in vars(cpu).values() if hasattr(f, "__code__")}, []

    def watch(frame: FrameType, event: str, _: object) -> None:
        if event == "call" and frame.f_code in codes:
            calls.append((frame.f_code.co_name, dict(frame.f_locals)))

    sys.setprofile(watch)
    try:
        run()
    finally:
        sys.setprofile(None)
    return calls


def _flop(name: str, arguments: dict[str, Any]) -> int:
    """Multiplications and additions that the mathematics needs; padding is not counted."""
    if name == "convolve":
        return 2 * int((arguments["table"] >= 0).sum()) * arguments["weight"][0].numel()
    if name == "linear":
        return 2 * arguments["x"].numel() * len(arguments["weight"])
    if name == "attention":
        return 4 * arguments["qkv"][:, 0, 0].numel() * sum(n * n for n in arguments["groups"])
    return 0
