"""Kernels' threads, and how many of them are used."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from msgrid_ros.runtime import jit, load
from msgrid_ros.runtime.threads import share, spread


@jit.inner
def _count(part, parts, visits, faulty):
    if part == faulty:
        raise ValueError
    for row in range(*share(len(visits), part, parts)):
        visits[row] += part + 1


@jit.parallel
def count(visits, parts, faulty):
    spread(_count, parts, visits, faulty)


@pytest.mark.parametrize("parts", [1, 2])
def test_each_part_runs_once_and_a_failure_is_raised(parts):
    visits = np.zeros(6, int)
    count(visits, parts, -1)
    assert visits.tolist() == np.repeat(np.arange(parts) + 1, 6 // parts).tolist()
    with pytest.raises(RuntimeError, match="thread failed"):
        count(visits, parts, parts - 1)


def test_numbas_own_pool_serves_where_openmp_is_missing():
    code = """
import numba, numpy as np
from runtime.test_threads import count
visits = np.zeros(6, int)
count(visits, 2, -1)
assert numba.threading_layer() == "workqueue" and visits.tolist() == [1, 1, 1, 2, 2, 2]
"""
    settings = {"NUMBA_THREADING_LAYER": "workqueue", "NUMBA_NUM_THREADS": "2"}
    paths = {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", code], env=os.environ | settings | paths, check=True)


@pytest.mark.parametrize(("others", "threads"), [(0, 4), (0.4, 4), (1, 3), (2.6, 1), (4, 1)])
def test_cores_that_other_programs_use_are_left_to_them(others, threads, monkeypatch):
    usages = iter([load._Usage(-2.0, 7.0, 4), load._Usage(-1.0, 7.0 + others, 4)])
    monkeypatch.setattr(load, "_usage", lambda: next(usages))
    monkeypatch.setattr(load, "_GAUGE", load.Gauge())
    before = torch.get_num_threads()
    torch.set_num_threads(4)
    with load.spare_cores_only():
        during = torch.get_num_threads()
    after = torch.get_num_threads()
    torch.set_num_threads(before)
    assert (during, after) == (threads, 4)


def test_another_programs_work_is_counted():
    before = load._usage()
    spin = "import time\nwhile time.process_time() < 0.3: pass"
    subprocess.run([sys.executable, "-c", spin], check=True)
    assert os.nice(0) > 0 or load._usage().others_s - before.others_s > 0.2
