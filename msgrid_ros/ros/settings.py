"""The table of the node's parameters. The launch file reads it too, so it needs no library."""

import math
from array import array
from collections.abc import Sequence
from typing import Any, NamedTuple

AUTO, NONE = "auto", "none"


class Setting(NamedTuple):
    """A parameter. Its default is always allowed, whatever else it takes."""

    default: Any
    description: str
    limits: tuple[float, float] | None = None
    """It takes a number in this range, and may change while the node runs."""
    length: int | None = None
    """It takes a list of this many numbers or, for 1, a number."""

    @property
    def takes(self) -> str:
        if self.limits:
            kind = f"a number from {self.limits[0]:g} to {self.limits[1]:g}"
        elif self.length == 1:
            kind = "a number"
        elif self.length:
            kind = f"a list of {self.length} numbers, each with a decimal point"
        elif isinstance(self.default, list):
            return "a list of one or more names"
        else:
            return "true or false" if isinstance(self.default, bool) else "text"
        return f"{kind}, or '{self.default}'" if isinstance(self.default, str) else kind

    def allows(self, value: Any) -> bool:
        if type(value) is type(self.default) and value == self.default:
            return True
        if self.limits:
            return _is_number(value) and self.limits[0] <= value <= self.limits[1]
        if self.length == 1:
            return _is_number(value)
        if self.length:
            listed = isinstance(value, Sequence | array) and len(value) == self.length
            return listed and all(map(_is_number, value))
        if isinstance(self.default, list):
            return isinstance(value, list) and {type(name) for name in value} == {str}
        return type(value) is type(self.default)


FRAME_SETTINGS = {
    "target_frame": Setting("", "The frame of all output. Empty for each cloud's own."),
    "tracks_frame": Setting("", "The frame of the tracks. Empty for that of the other output."),
    "odom_frame": Setting("", "The fixed frame of the odometry. Empty: odom or world, if any."),
    "base_frame": Setting("base_link", "The vehicle's frame, in which several clouds are merged."),
}
SETTINGS = {
    "topics": Setting(["points"], "The PointCloud2 topics. Several are merged in base_frame."),
    "weights": Setting("", "A safetensors weights file. Empty for the shipped weights."),
    "device": Setting(AUTO, "cpu, cuda or cuda:N. auto takes a GPU when there is one."),
    "engine": Setting(AUTO, "Which kernels run the sparse operations, such as plain or spconv."),
    "min_score": Setting(AUTO, "The lowest score reported. auto: the weights' own.", (0.0, 1.0)),
    **FRAME_SETTINGS,
    "up": Setting(AUTO, "Which way is up, in the cloud's frame. auto finds it.", length=3),
    "height": Setting(AUTO, "Metres from the ground up to the cloud's origin.", length=1),
    "ego_box": Setting(NONE, "Ignore points inside: min x, y, z, max x, y, z in metres.", length=6),
    "ego_box_frame": Setting("", "base_link, if ego_box is in it. Empty for the cloud's frame."),
    "clearance": Setting(AUTO, "Things up to this height over the road are obstacles.", length=1),
    "autostart": Setting(True, "Configure and activate at once. False waits for a manager."),
    "stale_after_s": Setting(2.0, "Report stale input after this long.", (0.1, 3600.0)),
    "warn_latency_ms": Setting(200.0, "Warn of answers that take longer.", (1.0, 60000.0)),
}
CLASS_SCORE = Setting(AUTO, "The lowest score for this class. auto follows min_score.", (0.0, 1.0))


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)
