"""`Detector` against an earlier release: `python -m benchmarks.release CHECKOUT --data FOLDER`.

Each side runs in a process of its own, and the two take turns.
"""

import os
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import numpy as np
import typer

from benchmarks import script
from benchmarks.bench import Bench
from benchmarks.worker import OURS, worker
from msgrid_ros.io.scans import read_scan

AVX2_ALONE = {
    "NUMBA_CPU_NAME": "x86-64-v3",
    "NUMBA_CPU_FEATURES": "+avx2,+fma",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
}


def main(
    checkout: Annotated[Path, typer.Argument(help="The other release's source tree.")],
    data: Annotated[Path, typer.Option(help="Holds kitti/, raw/, sets/astyx and cases/scans.")],
    avx2: Annotated[bool, typer.Option(help="Keep the kernels and PyTorch to AVX2.")] = False,
    scans: int = 20,
    rounds: int = 5,
) -> None:
    """Time both on scans with 64, 16 and 128 beams, and their first start with an empty cache."""
    bench = Bench(data, None, scans, rounds)
    narrow = sorted(bench.folder("sets/astyx/points").glob("*.bin"))[::20][:scans]
    clouds = {
        "64 beams, 360°": bench.whole,
        "16 beams, 360°": list(map(bench.thinned, bench.whole)),
        "16 beams, 90°": list(map(read_scan, narrow)),
        "128 beams, 360°": [read_scan(bench.folder("cases/scans") / "os2_128.bin")] * scans,
    }
    with ExitStack() as stack:
        # Left to itself, our detector would give way to the other side's turns.
        sides, settings = [], {"OMP_NUM_THREADS": str(len(os.sched_getaffinity(0)))}
        settings |= AVX2_ALONE if avx2 else {}
        for tree in checkout.resolve(), OURS:
            empty = {"NUMBA_CACHE_DIR": stack.enter_context(TemporaryDirectory())}
            sides.append(stack.enter_context(worker(empty | settings, tree)))
        times = {"first start, s": [side.ready_s for side in sides]}
        for name, points in clouds.items():
            turns = [[side.milliseconds(points) for side in sides] for _ in range(rounds)]
            times[f"{name}, median ms"] = np.median(turns, axis=(0, 2)).tolist()
    rows = {
        name: {"theirs": theirs, "ours": ours, "times as fast": f"{theirs / ours:.2f}"}
        for name, (theirs, ours) in times.items()
    }
    script.show(f"Against the detector in {checkout}", rows)


if __name__ == "__main__":
    script.run(main)
