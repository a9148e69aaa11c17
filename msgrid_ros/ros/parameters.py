"""The node's parameters: their descriptions, their checks, and what they mean to `Detector`."""

import difflib
import math
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rcl_interfaces.msg import FloatingPointRange, ParameterDescriptor, SetParametersResult
from rclpy.exceptions import ParameterException
from rclpy.node import Node
from rclpy.parameter import Parameter

from msgrid_ros.errors import MsgridError

AUTO, NONE = "auto", "none"


class Setting(NamedTuple):
    """A parameter. Its default is always allowed, whatever else it takes."""

    default: Any
    description: str
    limits: tuple[float, float] | None = None
    """It takes a number in this range, and may change while the node runs."""
    length: int | None = None
    """It takes a list of this many numbers."""

    @property
    def takes(self) -> str:
        if self.limits:
            kind = f"a number from {self.limits[0]:g} to {self.limits[1]:g}"
        elif self.length:
            kind = f"a list of {self.length} numbers"
        else:
            return "true or false" if isinstance(self.default, bool) else "text"
        return f"{kind}, or '{self.default}'" if isinstance(self.default, str) else kind

    def allows(self, value: Any) -> bool:
        if type(value) is type(self.default) and value == self.default:
            return True
        if self.limits:
            return _is_number(value) and self.limits[0] <= value <= self.limits[1]
        if self.length:
            listed = isinstance(value, Sequence) and len(value) == self.length
            return listed and all(map(_is_number, value))
        return type(value) is type(self.default)


SETTINGS = {
    "weights": Setting("", "A safetensors weights file. Empty for the shipped weights."),
    "device": Setting(AUTO, "cpu, cuda or cuda:N. auto takes a GPU when there is one."),
    "engine": Setting(AUTO, "Which kernels run the sparse operations, such as plain or spconv."),
    "min_score": Setting(AUTO, "The lowest score reported. auto: the weights' own.", (0.0, 1.0)),
    "target_frame": Setting("", "The frame of all output. Empty for each cloud's own."),
    "up": Setting(AUTO, "Which way is up, in the cloud's frame. auto finds it.", length=3),
    "ego_box": Setting(NONE, "Ignore points inside: min x, y, z, max x, y, z in metres.", length=6),
    "autostart": Setting(True, "Configure and activate at once. False waits for a manager."),
    "stale_after_s": Setting(2.0, "Report stale input after this long.", (0.1, 3600.0)),
    "warn_latency_ms": Setting(200.0, "Warn of answers that take longer.", (1.0, 60000.0)),
}
CLASS_SCORE = Setting(AUTO, "The lowest score for this class. auto follows min_score.", (0.0, 1.0))


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)


class Parameters:
    """Declares the parameters on a node, and guards them. Read one as `parameters[name]`."""

    def __init__(self, node: Node, configured: Callable[[], bool]) -> None:
        self._node, self._configured = node, configured
        self._settings: dict[str, Setting] = {}
        node.add_on_set_parameters_callback(self._check)
        for name, setting in SETTINGS.items():
            self._declare(name, setting)

    def __getitem__(self, name: str) -> Any:
        return self._node.get_parameter(name).value

    def declare_classes(self, classes: Iterable[str]) -> None:
        """Add `min_score_CLASS` for each class. With a dot, `ros2 param dump` would fail."""
        names = [f"min_score_{name}" for name in classes]
        for name in self._node._parameter_overrides:
            if name.startswith("min_score_") and name not in names:
                raise MsgridError(f"{name}: these weights have only {', '.join(names)}")
        for name in names:
            if not self._node.has_parameter(name):
                self._declare(name, CLASS_SCORE)

    def warn_of_unknown(self) -> None:
        """Name the given parameters that nothing reads. A shared file may hold other nodes'."""
        for name in self._node._parameter_overrides:
            if not self._node.has_parameter(name):
                close = difflib.get_close_matches(name, self._settings, n=1)
                hint = f"; did you mean '{close[0]}'?" if close else ""
                self._node.get_logger().warning(f"ignoring the unknown parameter '{name}'{hint}")

    def detector_arguments(self) -> dict[str, Any]:
        return {
            "weights": Path(self["weights"]).expanduser() if self["weights"] else None,
            "device": self["device"],
            "engine": self["engine"],
            "up": None if self["up"] == AUTO else tuple(self["up"]),
            "ego_box": None if self["ego_box"] == NONE else tuple(self["ego_box"]),
        }

    def min_scores(self, defaults: dict[str, float]) -> dict[str, float]:
        """Each class's own threshold, or else the general one, or else the weights' default."""
        return {
            name: next(
                float(score)
                for score in (self[f"min_score_{name}"], self["min_score"], default)
                if score != AUTO
            )
            for name, default in defaults.items()
        }

    def _declare(self, name: str, setting: Setting) -> None:
        # Types are checked below, where `1` may stand for `1.0`, and `auto` for a number.
        descriptor = ParameterDescriptor(
            description=setting.description,
            additional_constraints=setting.takes,
            dynamic_typing=True,
        )
        if setting.limits:
            low, high = setting.limits
            descriptor.floating_point_range = [FloatingPointRange(from_value=low, to_value=high)]
        self._settings[name] = setting
        try:
            self._node.declare_parameter(name, setting.default, descriptor)
        except ParameterException:
            raise MsgridError(self._fault(self._node._parameter_overrides[name])) from None

    def _fault(self, parameter: Parameter) -> str:
        """Why a parameter may not take this value, or nothing."""
        name, value = parameter.name, parameter.value
        setting = self._settings.get(name)
        if setting and not setting.allows(value):
            return f"{name} must be {setting.takes}, not {value!r}"
        if setting and not setting.limits and self._configured() and value != self[name]:
            return f"{name} is read on configuring: deactivate and clean up the node to change it"
        return ""

    def _check(self, parameters: list[Parameter]) -> SetParametersResult:
        reason = "; ".join(filter(None, map(self._fault, parameters)))
        return SetParametersResult(successful=not reason, reason=reason)
