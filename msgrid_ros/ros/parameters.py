"""The node's parameters: their descriptions, their checks, and what they mean to `Detector`."""

import difflib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from rcl_interfaces.msg import FloatingPointRange, ParameterDescriptor, SetParametersResult
from rclpy.exceptions import ParameterException
from rclpy.node import Node
from rclpy.parameter import Parameter

from msgrid_ros import checks
from msgrid_ros.errors import MsgridError
from msgrid_ros.ros.settings import AUTO, CLASS_SCORE, NONE, SETTINGS, Setting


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
            "height": None if self["height"] == AUTO else self["height"],
            "ego_box": None if self["ego_box"] == NONE else tuple(self["ego_box"]),
            "ego_box_frame": checks.ego_box_frame(self["ego_box_frame"], self["base_frame"]),
            "clearance": None if self["clearance"] == AUTO else self["clearance"],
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
