"""The kernel cache, on a small package that is imported anew for each start."""

import importlib
import sys
from pathlib import Path

import pytest

FILES = {
    "__init__": "",
    "constants": "SCALE = 2\nOFFSET = 0",
    "inner": "@jit.serial\ndef inner(x):\n    return x + 10",
    "unrelated": "@jit.serial\ndef other(x):\n    return x + 1",
    "outer": """
from kernels import constants, unrelated
from kernels.constants import SCALE
from kernels.inner import inner

@jit.serial
def outer(x):
    return inner(x) * SCALE + constants.OFFSET
""",
}


@pytest.fixture
def package(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "kernels").mkdir()
    for name, text in FILES.items():
        (tmp_path / f"kernels/{name}.py").write_text(f"from msgrid_ros.runtime import jit\n{text}")
    assert start() == (22, "compiled")
    return tmp_path / "kernels"


def imported():
    for name in [name for name in sys.modules if name.partition(".")[0] == "kernels"]:
        del sys.modules[name]
    return importlib.import_module("kernels.outer").outer


def start():
    kernel = imported()
    return kernel(1), "compiled" if kernel.stats.cache_misses else "loaded"


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("file", "old", "new", "expected"),
    [
        ("inner", "+ 10", "+ 20", (42, "compiled")),
        ("constants", "SCALE = 2", "SCALE = 3", (33, "compiled")),
        ("constants", "OFFSET = 0", "OFFSET = 1", (23, "compiled")),
        ("inner", "serial", "inner", (22, "compiled")),
        ("unrelated", "+ 1", "+ 2", (22, "loaded")),
        ("outer", "@jit", "# A comment.\n@jit", (22, "loaded")),
    ],
)
def test_a_kernel_compiles_again_exactly_when_something_in_it_changed(
    package, file, old, new, expected
):
    edit(package / f"{file}.py", old, new)
    assert start() == expected


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:500], lambda data: data[:500].ljust(len(data), b"\0")],
    ids=["emptied", "cut", "zeroed"],
)
def test_a_damaged_file_is_compiled_again_and_replaced(package, damage):
    for path in Path(imported().stats.cache_path).glob("*.nbc"):
        path.write_bytes(damage(path.read_bytes()))
    assert start() == (22, "compiled")
    assert start() == (22, "loaded")


def test_a_kernel_runs_when_it_cannot_be_saved(package):
    for path in Path(imported().stats.cache_path).glob("*.nbc"):
        path.unlink()
        path.mkdir()
    assert start() == (22, "compiled")
