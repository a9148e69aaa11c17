"""The detector node, and if asked a replay and RViz. `--show-args` lists the arguments."""

from pathlib import Path

from ament_index_python.packages import get_package_prefix
from launch.actions import DeclareLaunchArgument, ExecuteProcess, OpaqueFunction, Shutdown
from launch_ros.actions import Node

from launch import LaunchDescription
from msgrid_ros.ros.launching import ARGUMENTS, plan


def stop_on_failure(event, context):
    return [Shutdown(reason=f"{event.process_name} failed")] if event.returncode else []


def start(context):
    wanted = plan(context.launch_configurations, Path(get_package_prefix("msgrid_ros")))
    common = {"output": "screen", "on_exit": stop_on_failure}
    detector = Node(
        package="msgrid_ros",
        executable="detector_node",
        name="detector",
        namespace=wanted.namespace,
        parameters=[wanted.params_file, wanted.overrides],
        remappings=[("points", wanted.topic)],
        **common,
    )
    beside = [ExecuteProcess(name=name, cmd=cmd, **common) for name, cmd in wanted.commands.items()]
    return [detector, *beside]


def generate_launch_description():
    arguments = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in ARGUMENTS.items()
    ]
    return LaunchDescription([*arguments, OpaqueFunction(function=start)])
