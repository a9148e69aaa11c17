"""What the launch file's arguments mean."""

from pathlib import Path

import pytest

from msgrid_ros import MsgridError
from msgrid_ros.ros.launching import ARGUMENTS, plan


def planned(**given):
    return plan({name: default for name, (default, _) in ARGUMENTS.items()} | given, Path("/ws"))


def test_by_default_the_parameter_file_decides_everything():
    assert planned() == ("/", "points", "/ws/share/msgrid_ros/config/detector.yaml", {}, {})


def test_arguments_override_the_file():
    wanted = planned(device="cuda:1", target_frame="map", use_sim_time="False", namespace="front")
    assert wanted.overrides == {"device": "cuda:1", "target_frame": "map", "use_sim_time": False}
    assert wanted.namespace == "/front"
    assert planned(min_score="0.7").overrides == {"min_score": 0.7}


def test_a_bag_is_replayed_once_on_simulated_time_to_the_nodes_topic(tmp_path):
    wanted = planned(bag=str(tmp_path), topic="/lidar", namespace="/front/")
    assert wanted.overrides == {"use_sim_time": True}
    options = ["--to", "/lidar", "--clock", "--ros-args", "-r", "__ns:=/front"]
    assert wanted.commands == {"replay": ["/ws/bin/msgrid", "replay", str(tmp_path), *options]}
    assert "--clock" not in planned(bag=str(tmp_path), use_sim_time="false").commands["replay"]


def test_rviz_follows_the_nodes_namespace_topic_and_time(tmp_path):
    commands = planned(bag=str(tmp_path), rviz="true", topic="top", namespace="front").commands
    assert "--loop" in commands["replay"]
    assert {"__ns:=/front", "points:=top", "use_sim_time:=true"} < set(commands["rviz"])
    assert "/ws/share/msgrid_ros/config/detector.rviz" in commands["rviz"]


@pytest.mark.parametrize("name", ["bag", "params_file", "rviz", "use_sim_time", "min_score"])
def test_a_bad_argument_is_named(name):
    with pytest.raises(MsgridError, match=f"{name}.*nonsense"):
        planned(**{name: "nonsense"})
