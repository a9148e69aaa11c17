"""Everything that decides a run's result, and how presets and overrides combine into it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml

from msgrid_ros.errors import MsgridError
from msgrid_ros.io.text import read_text
from msgrid_ros.model.settings import ModelSettings
from msgrid_ros.typed import POSITIVE, Positive, UnderOne, between, parse
from msgrid_training.data.settings import DataSettings
from msgrid_training.objective import LossSettings
from msgrid_training.schedules import MuonSettings, OneCycleSettings

PRESETS = Path(__file__).with_name("presets")

Layer = Mapping[str, Any]
"""Some settings, nested as in a preset file."""


@dataclass(frozen=True)
class RunSettings:
    """The first of `minutes`, `steps` and `epochs` that is set gives the run's length."""

    minutes: Positive | None = None
    steps: Annotated[int, POSITIVE] | None = None
    epochs: Positive = 80.0
    batch: Annotated[int, POSITIVE] | None = None
    """Scenes a step in each process; by default 2 on the CPU and 32 on a GPU."""
    seed: Annotated[int, between(0, 2**63)] = 0
    average: UnderOne = 0.999
    """The share of the weight average that survives a step; 0 keeps the last weights."""
    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"


@dataclass(frozen=True)
class Settings:
    model: ModelSettings = ModelSettings()
    data: DataSettings = DataSettings()
    loss: LossSettings = LossSettings()
    optimiser: MuonSettings | OneCycleSettings = MuonSettings()
    run: RunSettings = RunSettings()


def load_settings(preset: str = "default", *overrides: str) -> Settings:
    """A preset's name or file, changed by overrides such as "model.tilt=none"."""
    return parse(Settings, merge(read_preset(preset), *map(read_override, overrides)))


def read_preset(name: str, children: tuple[Path, ...] = ()) -> Layer:
    """A preset's values, on top of those of the preset or neighbouring file named by its `base`."""
    names = sorted(path.stem for path in PRESETS.glob("*.yaml"))
    folder = children[-1].parent if children else Path()
    path = PRESETS / f"{name}.yaml" if name in names else folder / name
    if not path.is_file():
        raise MsgridError(f"no preset {name!r}: choose {', '.join(names)}, or a YAML file")
    if any(path.samefile(child) for child in children):
        raise MsgridError(f"{path} is its own base")
    values = _read_yaml(read_text(path), str(path))
    if not isinstance(values, dict):
        raise MsgridError(f"{path}: expected sections such as model:, data: and run:")
    base = values.pop("base", None)
    return merge(read_preset(str(base), (*children, path)), values) if base else values


def read_override(text: str) -> Layer:
    """The layer that "a.b=value" means. The value is YAML."""
    name, equals, value = text.partition("=")
    if not equals:
        raise MsgridError(f"--set {text!r} is not like optimiser.rate=0.002")
    keys = reversed(name.strip().split("."))
    return reduce(lambda inner, key: {key: inner}, keys, _read_yaml(value, f"--set {name}"))


def merge(*layers: Layer) -> Layer:
    """Later layers win. A section that changes its `kind` starts from that kind's defaults."""
    merged: dict[str, Any] = {}
    for layer in layers:
        if "kind" in layer and merged.get("kind", layer["kind"]) != layer["kind"]:
            merged = {}
        for key, value in layer.items():
            nested = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
            merged[key] = merge(merged[key], value) if nested else value
    return merged


class _Loader(yaml.SafeLoader):
    """Also reads 1e-3 as a number and `none` as nothing, and refuses a key that is given twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        keys = [key.value for key, _ in node.value]
        for key, _ in node.value:
            if keys.count(key.value) > 1:
                raise yaml.MarkedYAMLError(
                    problem=f"{key.value} is given twice", problem_mark=key.start_mark
                )
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?\d+\.?\d*[eE][-+]?\d+$"), list("-+0123456789")
)
_Loader.add_implicit_resolver("tag:yaml.org,2002:null", re.compile("[Nn]one$"), list("Nn"))


def _read_yaml(text: str, source: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError) as error:
        raise MsgridError(f"{source}: not valid YAML: {' '.join(str(error).split())}") from None
