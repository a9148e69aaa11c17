"""Open RViz in the frame of the detector's answers: `viewer LAYOUT [--ros-args ...]`.

That frame is the sensor's, the bag's or `target_frame`, so only a first answer can tell it.
"""

import os
import shutil
import sys
from collections.abc import Sequence

from rclpy.qos import qos_profile_sensor_data
from vision_msgs.msg import Detection3DArray

from msgrid_ros.ros.session import ros_session


def rviz_command(layout: str, ros_arguments: Sequence[str]) -> list[str] | None:
    """Wait for an answer. None if a signal comes first."""
    answers: list[Detection3DArray] = []
    with ros_session(ros_arguments) as session:
        node = session.node("viewer")
        node.get_logger().info("RViz opens with the detector's first answer")
        node.create_subscription(
            Detection3DArray, "detections", answers.append, qos_profile_sensor_data
        )
        if not session.wait(lambda: answers):
            return None
    return ["rviz2", "-d", layout, "-f", answers[0].header.frame_id, *ros_arguments]


if __name__ == "__main__":
    if not shutil.which("rviz2"):
        sys.exit("error: RViz is not installed: sudo apt install ros-$ROS_DISTRO-rviz2")
    if command := rviz_command(sys.argv[1], sys.argv[2:]):
        os.execvp(command[0], command)
