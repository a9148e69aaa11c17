import importlib.util

import pytest

from msgrid_ros.errors import MsgridError
from msgrid_ros.ops import engine, spconv


@pytest.fixture(autouse=True)
def fresh_choices(monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    engine.resolve.cache_clear()
    spconv.library.cache_clear()


def test_auto_takes_the_tuned_kernels_of_a_device():
    assert engine.resolve("auto", "cpu") == "numba"
    assert engine.resolve("auto", "mps") == "plain"


@pytest.mark.parametrize(
    ("name", "device", "cause"),
    [
        ("fast", "cpu", "unknown engine 'fast': choose auto, plain, numba, triton, spconv"),
        ("numba", "cuda", "runs on the CPU"),
        ("triton", "cpu", "needs a GPU"),
        ("spconv", "mps", "no build installed for device mps"),
    ],
)
def test_an_engine_that_does_not_fit_the_device_is_refused(name, device, cause):
    with pytest.raises(MsgridError, match=cause):
        engine.resolve(name, device)


@pytest.mark.parametrize(
    ("name", "device", "cause"),
    [("spconv", "cpu", "pip install spconv,"), ("triton", "cuda", "not installed")],
)
def test_a_missing_library_is_named(monkeypatch, name, device, cause):
    monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
    with pytest.raises(MsgridError, match=cause):
        engine.resolve(name, device)
