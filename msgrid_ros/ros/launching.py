"""What the launch file's arguments mean. It runs in the system's Python: standard library only."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from msgrid_ros.errors import MsgridError

ARGUMENTS = {
    "topic": ("points", "The PointCloud2 topic to read."),
    "namespace": ("", "The namespace of the node and its topics."),
    "params_file": ("", "A parameter file. Empty for the package's config/detector.yaml."),
    "weights": ("", "A weights file. Empty leaves it to the parameter file."),
    "device": ("", "auto, cpu, cuda or cuda:N. Empty leaves it to the parameter file."),
    "engine": ("", "The kernels to run on. Empty leaves it to the parameter file."),
    "min_score": ("", "The lowest score reported, 0 to 1. Empty leaves it to the parameter file."),
    "target_frame": ("", "The frame of all output. Empty leaves it to the parameter file."),
    "use_sim_time": ("", "Follow /clock. Empty: true with a bag, else the parameter file's."),
    "bag": ("", "A bag, KITTI drive or folder of scans to replay."),
    "loop": ("", "Replay the bag again and again. Empty: true with RViz."),
    "rviz": ("false", "Open RViz, in the frame of the first answer."),
}
"""Each one's default and description."""
_TRUTH = {"true": True, "1": True, "false": False, "0": False}


class Plan(NamedTuple):
    """The node's settings, and the commands to run beside it."""

    namespace: str
    topic: str
    params_file: str
    overrides: dict[str, str | float]
    commands: dict[str, list[str]]


def plan(given: Mapping[str, str], prefix: Path) -> Plan:
    """`given` has a value for each of ARGUMENTS. `prefix` is where the package is installed."""

    def flag(name: str, if_empty: bool = False) -> bool:
        if given[name].lower() not in ("", *_TRUTH):
            raise MsgridError(f"{name} must be true or false, not '{given[name]}'")
        return _TRUTH.get(given[name].lower(), if_empty)

    def existing(name: str) -> str:
        path = Path(given[name]).expanduser().absolute()
        if not path.exists():  # launch_ros would only warn of a parameter file, and go on
            raise MsgridError(f"{name}: {path} does not exist")
        return str(path)

    config = prefix / "share" / "msgrid_ros" / "config"
    namespace, topic = "/" + given["namespace"].strip("/"), given["topic"]
    overrides: dict[str, str | float] = {
        name: given[name] for name in ("weights", "device", "engine", "target_frame") if given[name]
    }
    if score := given["min_score"]:
        try:
            overrides["min_score"] = score if score == "auto" else float(score)
        except ValueError:
            raise MsgridError(f"min_score must be a number or auto, not '{score}'") from None
    simulated = flag("use_sim_time", if_empty=bool(given["bag"]))
    if given["use_sim_time"] or given["bag"]:
        overrides["use_sim_time"] = simulated

    commands = {}
    place = ["--ros-args", "-r", f"__ns:={namespace}"]
    if given["bag"]:
        options = ["--clock"] * simulated + ["--loop"] * flag("loop", if_empty=flag("rviz"))
        replay = [str(prefix / "bin" / "msgrid"), "replay", existing("bag"), "--to", topic]
        commands["replay"] = replay + options + place
    if flag("rviz"):
        viewer = [sys.executable, "-m", "msgrid_ros.ros.viewer", str(config / "detector.rviz")]
        options = ["-r", f"points:={topic}", "-p", f"use_sim_time:={str(simulated).lower()}"]
        commands["rviz"] = viewer + place + options
    params_file = existing("params_file") if given["params_file"] else config / "detector.yaml"
    return Plan(namespace, topic, str(params_file), overrides, commands)
