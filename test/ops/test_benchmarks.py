import os
import subprocess
import sys

import pytest


@pytest.mark.slow
def test_the_benchmark_runs_on_the_synthetic_street():
    pytest.importorskip("spconv")
    sections = "detector,stages,scaling,kernels,backbone,merged"
    options = "--scans", "1", "--rounds", "1", "--only", sections
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = sys.executable, "-m", "benchmarks", *options
    report = subprocess.check_output(command, env=environment, text=True)
    for row in ("baseline, camera view", "transformer", "ten scans in one", "convolve", "ours"):
        assert row in report
    assert report.count("Not measured") == 1 and "(merged): it needs --data" in report
