"""Settings dataclasses from JSON or YAML values, with every mistake refused by name."""

import dataclasses
import difflib
from collections.abc import Mapping
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

from msgrid_ros.errors import MsgridError

Settings = TypeVar("Settings")


def parse(kind: type[Settings], value: Any, name: str = "") -> Settings:
    """`value` as the type `kind`. A union of dataclasses is told apart by their `kind` field."""
    return _parse(kind, value, name)


def _parse(kind: Any, value: Any, name: str) -> Any:
    origin, options = get_origin(kind), get_args(kind)
    if origin is UnionType:
        return _parse(_choose(options, value, name), value, name)
    if dataclasses.is_dataclass(kind) and isinstance(value, Mapping):
        return _dataclass(kind, value, name)
    if origin is tuple and isinstance(value, list | tuple):
        items = options[:1] * len(value) if options[-1] is ... else options
        if len(items) != len(value):
            raise MsgridError(f"setting {name} needs {len(items)} values, not {len(value)}")
        return tuple(_parse(item, v, name) for item, v in zip(items, value, strict=True))
    if origin is Literal and value in options:
        return value
    if type(value) is kind or (kind is float and type(value) is int):
        return value if value is None else kind(value)
    expected = f"one of {options}" if origin is Literal else "a list" if origin else kind.__name__
    raise MsgridError(f"setting {name} must be {expected}, not {value!r}")


def _choose(options: tuple[Any, ...], value: Any, name: str) -> Any:
    if value is None and NoneType in options:
        return NoneType
    kinds = {option.kind: option for option in options if hasattr(option, "kind")}
    if not (kinds and isinstance(value, Mapping) and "kind" in value):
        return options[0]
    if str(value["kind"]) not in kinds:
        raise MsgridError(
            f"setting {name}.kind must be one of {list(kinds)}, not {value['kind']!r}"
        )
    return kinds[value["kind"]]


def _dataclass(kind: Any, values: Mapping[str, Any], name: str) -> Any:
    hints, prefix = get_type_hints(kind), f"{name}." if name else ""
    for key in values.keys() - hints.keys():
        close = difflib.get_close_matches(str(key), hints, 1)
        advice = f"did you mean {prefix}{close[0]}?" if close else f"there are {', '.join(hints)}"
        raise MsgridError(f"unknown setting {prefix}{key}; {advice}")
    return kind(**{key: _parse(hints[key], value, prefix + key) for key, value in values.items()})
