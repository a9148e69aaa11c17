"""Whether this Python has ROS 2, and what to do if not."""

import importlib
import os
import sys
from importlib.util import find_spec

from msgrid_ros.errors import MsgridError

PACKAGES = ("diagnostic_msgs", "sensor_msgs", "tf2_msgs", "vision_msgs", "visualization_msgs")


def require_ros() -> None:
    """Raise an error that gives the fix, unless rclpy and the message packages can be imported."""
    try:
        importlib.import_module("rclpy")
    except ImportError as error:
        raise MsgridError(
            f"{sys.executable} cannot import ROS 2 ({str(error).splitlines()[0]}). Source its "
            "setup.bash, and use the Python version that it was built for. On a machine without "
            "ROS, `make setup` installs one from wheels."
        ) from None
    if missing := [name for name in PACKAGES if not find_spec(name)]:
        distro = os.environ.get("ROS_DISTRO", "$ROS_DISTRO")
        debs = " ".join(f"ros-{distro}-{name.replace('_', '-')}" for name in missing)
        raise MsgridError(f"ROS 2 lacks {', '.join(missing)}: sudo apt install {debs}")
    if find_spec("ros_wheels_bootstrapper"):  # the wheels have no setup.bash to do this
        os.environ.setdefault("AMENT_PREFIX_PATH", sys.prefix)
