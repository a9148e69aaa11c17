import os
import subprocess
import sys
from pathlib import Path

import pytest

gpu = pytest.importorskip("msgrid_ros.ops.gpu")
SHARED_BYTES = {75: 64 << 10, 87: 163 << 10, 90: 227 << 10, 120: 99 << 10}
"""The most that one block may use, by compute capability."""


@pytest.mark.parametrize("capability", SHARED_BYTES)
def test_every_kernel_compiles_and_fits(capability):
    environment = os.environ | {"TRITON_INTERPRET": "0", "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, Path(__file__).with_name("compile_for.py"), str(capability)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    names, sizes = zip(*map(str.split, done.stdout.splitlines()), strict=True)
    assert max(map(int, sizes)) <= SHARED_BYTES[capability]
    sources = "".join(path.read_text() for path in Path(gpu.__file__).parent.glob("*.py"))
    assert len(set(names)) == sources.count(" launch(_") + sources.count(" launch(\n")
