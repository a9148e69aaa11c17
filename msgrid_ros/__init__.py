"""A road-aware LiDAR 3D object detector for ROS 2 and Python."""

import os
from typing import TYPE_CHECKING, Any

from msgrid_ros.errors import MsgridError

if TYPE_CHECKING:
    from msgrid_ros.detections import Detections, Mounting
    from msgrid_ros.detector import Detector

__version__ = "0.1.0"
__all__ = ["Detections", "Detector", "Mounting", "MsgridError"]

# Idle OpenMP threads spin a hundred times longer by default, which makes detection many times
# slower as soon as other programs compete for the cores. Importing torch reads both settings.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")


def __getattr__(name: str) -> Any:
    """Import on first use, so that `msgrid --help` does not wait for torch."""
    if name == "Detector":
        from msgrid_ros import detector

        return detector.Detector
    if name in ("Detections", "Mounting"):
        from msgrid_ros import detections

        return getattr(detections, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
