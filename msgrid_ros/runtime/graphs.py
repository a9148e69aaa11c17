"""The GPU runner: one upload, one replay of a CUDA graph, one download.

A graph has fixed shapes, so a cloud is padded with rows of NaN to the next of a few sizes. The
kernels skip padding at almost no cost. A cloud with more points or objects than a graph takes runs
without one.
"""

import copy
import gc
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from msgrid_ros import ops
from msgrid_ros.errors import MsgridError
from msgrid_ros.model.network import Network
from msgrid_ros.model.sparse import SparseLayer
from msgrid_ros.ops.streams import lend
from msgrid_ros.runtime import selfcheck
from msgrid_ros.runtime.runner import HostOutput, Runner

SIZES = tuple(n << 14 for n in (1, 2, 3, 4, 6, 8, 16))
"""Points that a graph takes, road excluded. For more, padding would take too much memory."""
USUAL_SIZES = SIZES[:6]
"""Captured at warm-up; the others when first needed."""
_COLUMNS = 7
_STREAMS = 4
_ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
"""Not cuDNN's, which stops to build a plan for each new shape."""


class HalfPrecision:
    """A copy of a network for the Triton engine: float16 features, float32 sums and geometry."""

    def __init__(self, network: Network) -> None:
        # Matrices are rounded once, here. Left to autocast, each would cost a kernel per cloud.
        self.network = copy.deepcopy(network)
        for module in self.network.modules():
            if isinstance(module, nn.Linear):
                module.half()
            elif isinstance(module, SparseLayer):
                module.folded_weight = module.folded_weight.half()

    @contextmanager
    def running(self, device: torch.device, static_shapes: bool = False) -> Iterator[Network]:
        precision = torch.autocast(device.type, torch.float16, cache_enabled=False)
        with (
            torch.inference_mode(),
            precision,
            sdpa_kernel(_ATTENTION),
            ops.use("triton", static_shapes),
        ):
            yield self.network

    def __call__(self, points: Tensor) -> Tensor:
        """The output for static shapes as one table, so that it travels in one copy.

        It has a row for each box. All scores are infinite if the scene is too crowded for it.
        """
        with self.running(points.device, static_shapes=True) as network:
            (boxes, scores, labels, generated), crowded = network.within_limits(points)
            scores = scores.masked_fill(crowded, torch.inf)
            columns = boxes, scores[:, None], labels[:, None], generated.flatten(1)
            return torch.cat([column.float() for column in columns], dim=1)

    def eagerly(self, points: Tensor, min_score: npt.ArrayLike) -> HostOutput:
        """The output for any number of points and objects."""
        with self.running(points.device) as network:
            output = network(points, min_score, crowds=True)
            parts = (part.float() if part.is_floating_point() else part for part in output)
            return HostOutput(*(part.cpu().numpy() for part in parts))


def unpack(table: np.ndarray) -> HostOutput | None:
    """A copy of the rows of `HalfPrecision`'s table that hold an object, or None for a crowd."""
    if np.isinf(table[:, 9]).any():
        return None
    boxes, scores, labels, generated = np.split(table[table[:, 9] > 0], [9, 10, 11], axis=1)
    generated = generated.reshape(len(boxes), generated.shape[1] // 4, 4)
    return HostOutput(boxes, scores[:, 0], labels[:, 0].astype(np.int64), generated)


class _Graph(NamedTuple):
    """A captured network, its device buffers, and their pinned twins on the host."""

    graph: torch.cuda.CUDAGraph
    points: Tensor
    table: Tensor
    host_points: Tensor
    host_table: Tensor

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """The table for these points. The next call overwrites it."""
        count = len(points)
        self.host_points[:count].copy_(torch.from_numpy(points))  # on all of PyTorch's threads
        self.points[:count].copy_(self.host_points[:count], non_blocking=True)
        self.points[count:].fill_(torch.nan)
        self.graph.replay()
        self.host_table.copy_(self.table)
        return self.host_table.numpy()


class GpuRunner(Runner):
    """Replays graphs where the network and the engine allow it, and otherwise runs eagerly.

    It is refused unless it can run a small scene, and agrees there with the plain engine.
    """

    def __init__(self, network: Network, device: str, engine: str) -> None:
        self._lock = threading.Lock()
        self._graphs: dict[int, _Graph] = {}
        with _refusing(f"torch {torch.__version__} cannot run on {device}"):
            with _memory_errors(device, "the network"):
                super().__init__(network, device, engine)
                tuned = self.engine == "triton" and network.capturable
                self._half = HalfPrecision(self.network) if tuned else None
                streams = (torch.cuda.Stream(self.device) for _ in range(_STREAMS))
                self._stream, *self._spare = streams
                torch.cuda.synchronize(self.device)
            with self._working("its check"):
                points = torch.from_numpy(selfcheck.scene()).to(self.device)
                expected = selfcheck.reference(self.network, points)
        if self.engine != "plain":
            failure = f"engine {self.engine} failed its check on {device}"
            with _refusing(failure), self._working("its check"):
                self._verify(points, expected)

    def __call__(self, points: np.ndarray, min_score: npt.ArrayLike) -> HostOutput:
        with self._working(f"a cloud with {len(points):,} points above the road"):
            if self._half is None:
                return super().__call__(points, min_score)
            fits = len(points) <= SIZES[-1]
            output = unpack(self._graph(self._half, len(points))(points)) if fits else None
            return output or self._half.eagerly(torch.from_numpy(points).to(self.device), min_score)

    def warm_up(self, points: np.ndarray) -> None:
        with self._working("warming up"):
            if self._half:
                for size in reversed(USUAL_SIZES):  # the smaller ones fit in the largest's memory
                    self._graph(self._half, size)(points[:size])
        self(points, 0.0)

    @contextmanager
    def _working(self, job: str) -> Iterator[None]:
        """Take this runner's turn, device and stream, whichever thread calls."""
        with (
            self._lock,
            torch.cuda.device(self.device),
            torch.cuda.stream(self._stream),
            torch.inference_mode(),
            _memory_errors(str(self.device), job),
        ):
            yield

    def _verify(self, points: Tensor, expected: selfcheck.Stages) -> None:
        if self._half is None:
            with ops.use(self.engine):
                selfcheck.compare(self.network, points, expected)
            return
        with self._half.running(self.device) as network:
            selfcheck.compare(network, points, expected)
        graph = self._graph(self._half, len(points))
        replayed = graph(points.cpu().numpy())
        if not np.allclose(replayed, self._half(graph.points).cpu().numpy(), atol=1e-3):
            raise selfcheck.MismatchError("its CUDA graph changes the result")

    def _graph(self, forward: HalfPrecision, count: int) -> _Graph:
        """The smallest graph that takes this many points."""
        size = next(size for size in SIZES if size >= count)
        if size not in self._graphs:
            points = torch.full((size, _COLUMNS), torch.nan, device=self.device)
            with lend(self._spare):
                forward(points)  # whatever compiles, loads or uploads must do so before capture
            # Graphs can share their memory because each result is read before the next replay.
            pool = next((other.graph.pool() for other in self._graphs.values()), None)
            graph = torch.cuda.CUDAGraph()
            capture = torch.cuda.graph(graph, pool, self._stream, capture_error_mode="thread_local")
            with _no_collection(), lend(self._spare), capture:
                table = forward(points)
            twins = (torch.empty(t.shape, dtype=t.dtype, pin_memory=True) for t in (points, table))
            self._graphs[size] = _Graph(graph, points, table, *twins)
        return self._graphs[size]


@contextmanager
def _no_collection() -> Iterator[None]:
    """Freeing an abandoned detector's graphs in the middle of a capture would spoil it."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@contextmanager
def _refusing(failure: str) -> Iterator[None]:
    """Anything may go wrong on a GPU: a missing compiler, an old driver, an unknown chip."""
    try:
        yield
    except MsgridError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise MsgridError(f"{failure} ({type(error).__name__}: {cause})") from error


@contextmanager
def _memory_errors(device: str, job: str) -> Iterator[None]:
    """Report a lack of GPU memory, having given back what the failed job held."""
    try:
        yield
    except torch.cuda.OutOfMemoryError as error:
        traceback.clear_frames(error.__traceback__)
        torch.cuda.empty_cache()
        raise MsgridError(
            f"device {device} has too little free memory for {job}: free some, or choose device cpu"
        ) from None
