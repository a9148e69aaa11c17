"""`Detector` at a sensor's pace, on an idle machine and beside other programs."""

import os
import subprocess
import sys
from contextlib import ExitStack

import numpy as np

from benchmarks.bench import Bench, spread
from benchmarks.script import Rows, Tables
from benchmarks.worker import worker

PERIOD_S = 0.1
SETTLING_CLOUDS = 5
"""The load is measured over a third of a second."""


def latency(bench: Bench) -> Tables:
    cores = len(os.sched_getaffinity(0))
    settings = {"default": {}}
    settings |= {
        f"OMP_NUM_THREADS={n}": {"OMP_NUM_THREADS": str(n)} for n in {1, cores - 1 or 1, cores}
    }
    with ExitStack() as stack:
        workers = {name: stack.enter_context(worker(each)) for name, each in settings.items()}
        idle = spread(workers["default"].milliseconds(bench.drive, PERIOD_S, unmeasured=0))
        idle["99th / median"] = idle["99th ms"] / idle["median ms"]
        yield f"Idle, at 10 Hz, from the first of {len(bench.drive)} clouds on", {"default": idle}

        rows: Rows = {}
        for busy in range(1, cores + 1):
            spinner = subprocess.Popen([sys.executable, "-c", "while True: pass"])
            stack.enter_context(spinner)
            stack.callback(spinner.kill)
            if busy in (1, cores):
                rows[f"{busy} of {cores} cores busy"] = row = {
                    name: float(
                        np.median(each.milliseconds(bench.whole, PERIOD_S, SETTLING_CLOUDS))
                    )
                    for name, each in workers.items()
                }
                default, *manual = row.values()
                row["default / best"] = f"{default / min(manual):.2f}"
        yield "Median milliseconds at 10 Hz, beside other programs", rows
