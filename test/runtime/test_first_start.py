import os
import subprocess
import sys
from pathlib import Path

import pytest

from msgrid_ros.runtime.threads import workers

STARTS = """
import os, time
from pathlib import Path
from msgrid_ros.runtime.first_start import compile_ahead

def children():
    return "".join(path.read_text() for path in Path("/proc/self/task").glob("*/children")).split()

compile_ahead()
while children() and not any(Path(os.environ["NUMBA_CACHE_DIR"]).rglob("*dense._linear-*.nbc")):
    time.sleep(0.1)
print(*children())
"""


@pytest.mark.skipif(workers() < 2, reason="needs two cores")
def test_a_second_process_fills_an_empty_cache_and_does_not_outlive_the_first(tmp_path):
    paths = {"PYTHONPATH": os.pathsep.join(sys.path), "NUMBA_CACHE_DIR": str(tmp_path)}
    command = sys.executable, "-c", STARTS
    (helper,) = subprocess.check_output(command, env=os.environ | paths, timeout=120).split()
    assert not Path("/proc", helper.decode()).exists()
    assert not subprocess.check_output(command, env=os.environ | paths, timeout=120).split()
