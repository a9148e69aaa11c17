import json
from dataclasses import asdict

import pytest
import safetensors.torch
import torch

from msgrid_ros import MsgridError
from msgrid_ros.model import weights
from msgrid_ros.model.network import Network
from msgrid_ros.model.settings import ModelSettings
from msgrid_ros.typed import parse


@pytest.fixture(scope="module")
def network():
    return Network(
        parse(ModelSettings, {"classes": ["cone"], "surface": {"grids": [3]}, "tilt": None})
    )


def rewritten(network, path, **changes):
    path.write_bytes(weights.serialise(network, {}))
    with safetensors.safe_open(path, "pt") as file:
        metadata = file.metadata() | changes
    safetensors.torch.save_file(network.state_dict(), path, metadata)
    return path


def test_a_network_comes_back_whole(network, tmp_path):
    (tmp_path / "w").write_bytes(weights.serialise(network, {"steps": 7}))
    loaded = weights.load(tmp_path / "w")
    assert (loaded.network.settings, loaded.training) == (network.settings, {"steps": 7})
    torch.testing.assert_close(loaded.network.state_dict(), network.state_dict(), rtol=0, atol=0)


def test_the_shipped_weights_are_small_and_name_every_setting():
    assert weights.DEFAULT_WEIGHTS.stat().st_size <= 8_000_000
    with safetensors.safe_open(weights.DEFAULT_WEIGHTS, "pt") as file:
        stored = json.loads(file.metadata()["settings"])
    assert stored == json.loads(json.dumps(asdict(weights.load().network.settings)))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format_version": "99"}, "newer than this release"),
        ({"format_version": ""}, "not a msgrid_ros weights file"),
        ({"settings": "{"}, "damaged"),
        ({"settings": "{}"}, "damaged"),
    ],
)
def test_wrong_metadata_is_named(network, tmp_path, changes, cause):
    with pytest.raises(MsgridError, match=cause):
        weights.load(rewritten(network, tmp_path / "w", **changes))


def test_cut_missing_and_pickled_files_are_refused(network, tmp_path):
    (tmp_path / "cut").write_bytes(weights.serialise(network, {})[:-100])
    torch.save(network.state_dict(), tmp_path / "pickle")
    for name in "cut", "pickle", "absent", ".":
        with pytest.raises(MsgridError, match="not a readable safetensors"):
            weights.load(tmp_path / name)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"surface": {"gird": [4]}}, "surface.gird; did you mean surface.grids"),
        ({"surface": {"gate": "no"}}, "surface.gate must be bool"),
        ({"surface": {"width": True}}, "surface.width must be int"),
        ({"band_m": [1]}, "band_m needs 2 values"),
        ({"first": {"kind": "magic"}}, "first.kind must be one of"),
        ({"classes": "car"}, "classes must be a list"),
    ],
)
def test_a_mistyped_setting_is_refused_by_name(values, cause):
    with pytest.raises(MsgridError, match=cause):
        parse(ModelSettings, values)
