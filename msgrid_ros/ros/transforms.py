"""Answers in `target_frame`, through tf2_ros."""

from typing import Any

import numpy as np
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.time import Time
from scipy.spatial.transform import Rotation

from msgrid_ros.errors import MsgridError
from msgrid_ros.io.messages import nanoseconds

PATIENCE_S = 0.2
"""How long a finished answer waits for its transform: two periods of a 10 Hz odometry."""


def transform_matrix(transform: Any) -> np.ndarray:
    """A geometry_msgs Transform as a 4 × 4 matrix."""
    turn, shift = transform.rotation, transform.translation
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_quat([turn.x, turn.y, turn.z, turn.w]).as_matrix()
    matrix[:3, 3] = shift.x, shift.y, shift.z
    return matrix


class TargetFrame:
    """Listens to /tf on the node's executor, and answers look-ups from another thread."""

    def __init__(self, node: Node, name: str) -> None:
        try:
            import tf2_ros
        except ImportError:
            raise MsgridError(
                "target_frame needs tf2_ros: sudo apt install ros-$ROS_DISTRO-tf2-ros-py"
            ) from None
        self.name = name.lstrip("/")
        self._missing = tf2_ros.TransformException
        self._buffer = tf2_ros.Buffer()
        self._listener = tf2_ros.TransformListener(self._buffer, node)
        self._latest_stamp = 0

    def close(self) -> None:
        self._listener.unregister()

    def look_up(self, header: Any) -> np.ndarray:
        """The 4 × 4 transform from a cloud's frame, at the cloud's stamp."""
        source, stamp = header.frame_id.lstrip("/"), nanoseconds(header.stamp)
        self._latest_stamp = max(self._latest_stamp, stamp)
        try:
            found = self._buffer.lookup_transform(
                self.name, source, Time.from_msg(header.stamp), Duration(seconds=PATIENCE_S)
            )
        except self._missing as error:
            if stamp < self._latest_stamp:  # a bag looped, and tf2 refuses data from its past
                self._buffer.clear()
                self._latest_stamp = stamp
            raise MsgridError(f"no transform from '{source}' to '{self.name}': {error}") from None
        return transform_matrix(found.transform)
