"""Leaves alone the cores that other programs are using.

Threads that share a kernel wait for the slowest. So one on a busy core only delays the others.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import torch

WINDOW_S = 0.3
"""The load is averaged over at least this long. Linux counts it in steps of 10 ms."""
BUSY = 0.5
"""A core is left alone if other programs take more than this share of one."""
_STAT = Path("/proc/stat")


class _Usage(NamedTuple):
    time: float
    others_s: float
    """The processor time of other programs, on the cores that this one may use."""
    cores: int


def _usage() -> _Usage:
    own = {f"cpu{number}" for number in os.sched_getaffinity(0)}
    rows = [row for row in map(str.split, _STAT.read_text().splitlines()) if row[0] in own]
    # Of the columns user, nice, system and so on. A job with a low priority gives way by itself.
    ticks = sum(int(row[1]) + int(row[3]) for row in rows)
    others_s = ticks / os.sysconf("SC_CLK_TCK") - time.process_time()
    return _Usage(time.monotonic(), others_s, len(own))


class Gauge:
    """How many cores other programs have lately left free."""

    def __init__(self) -> None:
        self._last = _usage()
        self._spare = self._last.cores

    def spare_cores(self) -> int:
        if time.monotonic() - self._last.time > WINDOW_S:
            before, now = self._last, _usage()
            taken = (now.others_s - before.others_s) / (now.time - before.time)
            self._last, self._spare = now, max(int(now.cores - taken + BUSY), 1)
        return self._spare


_GAUGE = Gauge() if _STAT.exists() and "OMP_NUM_THREADS" not in os.environ else None


@contextmanager
def spare_cores_only() -> Iterator[None]:
    """Lower PyTorch's thread count, which the kernels follow, unless OMP_NUM_THREADS fixes it."""
    usual = torch.get_num_threads()
    spare = _GAUGE.spare_cores() if _GAUGE else usual
    if spare >= usual:
        yield
        return
    torch.set_num_threads(spare)
    try:
        yield
    finally:
        torch.set_num_threads(usual)
