"""`msgrid node`"""

import os
import signal

import typer

from msgrid_ros.errors import MsgridError


def node(ctx: typer.Context) -> None:
    """Run the ROS 2 node. Set parameters and remap topics after --ros-args.

    For example: msgrid node --ros-args -r points:=/lidar/points -p min_score:=0.5
    """
    if ctx.args and ctx.args[0] != "--ros-args":
        raise MsgridError(f"{ctx.args[0]}: the node takes only ROS arguments, after --ros-args")
    for name in (signal.SIGINT, signal.SIGTERM):  # until the node has handlers of its own
        signal.signal(name, lambda *_: os._exit(0))
    from msgrid_ros.ros.available import require_ros

    require_ros()
    from msgrid_ros.ros.node import run

    run(ctx.args)
