"""A `Detector` in a process of its own, with any source tree and any environment."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

OURS = Path(__file__).parents[1]
_PROGRAM = """
import sys, time, numpy, msgrid_ros
getattr(msgrid_ros, "Pipeline", msgrid_ros.Detector)().warm_up()
print(flush=True)
for line in sys.stdin:
    path, period, unmeasured = line.rsplit(maxsplit=2)
    detector, seconds = msgrid_ros.Detector(device="cpu"), []
    clouds = list(numpy.load(path).values())
    if unmeasured == "0":
        detector.warm_up()
    for cloud in clouds[: int(unmeasured)] + clouds:
        start = time.perf_counter()
        detector(cloud)
        seconds.append(time.perf_counter() - start)
        time.sleep(max(float(period) - seconds[-1], 0))
    print(*seconds[-len(clouds):], flush=True)
"""


class Worker(NamedTuple):
    process: Any
    folder: Path
    ready_s: float
    """From the start of the process until all its kernels were compiled or loaded."""

    def milliseconds(
        self, clouds: Sequence[np.ndarray], period_s: float = 0.0, unmeasured: int = 3
    ) -> np.ndarray:
        """A new detector's time for each cloud, after some that do not count, or else `warm_up`."""
        np.savez(path := self.folder / "clouds.npz", *clouds)
        print(path, period_s, unmeasured, file=self.process.stdin, flush=True)
        return 1000 * np.array(self.process.stdout.readline().split(), float)


@contextmanager
def worker(settings: Mapping[str, str], tree: Path = OURS) -> Iterator[Worker]:
    """`settings` are environment variables. Ours for OpenMP are not inherited."""
    inherited = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    environment = inherited | {"PYTHONPATH": str(tree), "CUDA_VISIBLE_DEVICES": "", **settings}
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command, start = [sys.executable, "-c", _PROGRAM], time.perf_counter()
    with (
        TemporaryDirectory() as folder,
        subprocess.Popen(command, cwd=tree, env=environment, **pipes) as process,
    ):
        process.stdout.readline()
        yield Worker(process, Path(folder), time.perf_counter() - start)
