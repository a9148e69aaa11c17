from dataclasses import replace

import pytest
import torch

from msgrid_ros import MsgridError
from msgrid_ros.model.network import Network
from msgrid_ros.model.settings import ModelSettings
from msgrid_training.fine_tuning import inherit
from msgrid_training.schedules import OneCycleSettings
from msgrid_training.settings import Settings, load_settings


def test_the_default_preset_is_the_defaults():
    assert load_settings() == Settings()


def test_overrides_are_yaml():
    settings = load_settings(
        "default", "optimiser.rate=2e-3", "model.tilt=none", "model.surface.grids=[6]"
    )
    assert settings.optimiser.rate == 0.002
    assert settings.model.tilt is None
    assert settings.model.surface == replace(Settings().model.surface, grids=(6,))


def test_another_kind_starts_from_its_own_defaults():
    assert load_settings("default", "optimiser.kind=one_cycle").optimiser == OneCycleSettings()


def test_a_file_builds_on_its_base(tmp_path):
    (tmp_path / "a.yaml").write_text("base: default\nrun: {seed: 3, batch: 4}\n")
    (tmp_path / "b.yaml").write_bytes(b"\xef\xbb\xbfbase: a.yaml\r\nrun:\r\n  seed: 5\r\n")
    run = load_settings(str(tmp_path / "b.yaml")).run
    assert (run.seed, run.batch) == (5, 4)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("optimiser.rat=0.1", "did you mean optimiser.rate"),
        ("optimizer.rate=0.1", "did you mean optimiser"),
        ("optimiser.rate=fast", "optimiser.rate must be float"),
        ("optimiser.rate=.nan", "optimiser.rate must be"),
        ("optimiser.kind=sgd", "optimiser.kind must be one of"),
        ("run.steps=0", "run.steps must be positive"),
        ("data.mirror=50", "data.mirror must be a chance"),
        ("data.rough=2", "data.rough must be a chance"),
        ("data.scale=1", "data.scale must be at least 0 and under 1"),
        ("data.paste.objects=[]", "data.paste.objects must be one or more"),
        ("data.paste.clutter=-1", "data.paste.clutter must be from 0"),
        ("loss.proposals.per_scene=0", "loss.proposals.per_scene must be from 1"),
        ("model.classes=[car, Car]", "different names"),
        ("model.classes=[car", "not valid YAML"),
        ("run.seed", "is not like"),
    ],
)
def test_a_mistake_is_refused_by_name(override, message):
    with pytest.raises(MsgridError, match=message):
        load_settings("default", override)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("run: {seed: 1}\nrun: {batch: 2}", "run is given twice"),
        ("- run", "expected sections"),
        ("", "expected sections"),
        ("base: mine.yaml", "its own base"),
        ("base: absent", "no preset 'absent'"),
        ("run: !!python/name:math.pi", "not valid YAML"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(MsgridError, match=message):
        load_settings(str(tmp_path / "mine.yaml"))


@pytest.mark.parametrize("classes", [("cone", "car"), ("cone", "car", "truck", "barrel")])
def test_a_class_keeps_its_weights_under_its_name(classes):
    settings = ModelSettings(classes=classes, min_scores=(0.5,) * len(classes))
    parent, child = Network(ModelSettings()), Network(settings)
    fresh = child.first.classify[-1].weight[0].clone()
    inherit(child, parent)
    assert torch.equal(child.first.stem.weight, parent.first.stem.weight)
    assert torch.equal(child.first.classify[-1].weight[1], parent.first.classify[-1].weight[0])
    assert torch.equal(child.first.classify[-1].weight[0], fresh)
    ours, theirs = (network.surface.pooling.context[0].weight for network in (child, parent))
    assert torch.equal(ours[:, : -len(classes)], theirs[:, :-4])
    assert torch.equal(ours[:, 1 - len(classes)], theirs[:, -4])


def test_weights_of_another_preset_are_refused():
    with pytest.raises(MsgridError, match="another preset"):
        inherit(Network(load_settings("pgrcnn").model), Network(ModelSettings()))
