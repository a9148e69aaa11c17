"""A client that shares no code with rclpy decodes the detections."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ros.harness import START_PATIENCE_S

NO_NETWORK = ["unshare", "--map-root-user", "--net"]


def test_cyclone_dds_decodes_the_detections(scans, plain):
    pytest.importorskip("cyclonedds")
    if not shutil.which("unshare") or subprocess.run([*NO_NETWORK, "true"]).returncode:
        pytest.skip("needs a network namespace, to keep Cyclone DDS off the network")
    client = Path(__file__).with_name("cyclone_client.py")
    command = [*NO_NETWORK, sys.executable, client, scans / "0.bin"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=START_PATIENCE_S)
    assert done.returncode == 0, done.stderr
    for decoded, ours in zip(json.loads(done.stdout)["detections"], plain.detections, strict=True):
        hypothesis, box = ours.results[0].hypothesis, ours.bbox
        assert decoded["results"][0]["hypothesis"] == pytest.approx(
            {"class_id": hypothesis.class_id, "score": hypothesis.score}, abs=1e-3
        )
        pairs = {"position": box.center.position, "orientation": box.center.orientation}
        theirs = {**decoded["bbox"]["center"], "size": decoded["bbox"]["size"]}
        for name, vector in {**pairs, "size": box.size}.items():
            expected = {axis: getattr(vector, axis) for axis in theirs[name]}
            assert theirs[name] == pytest.approx(expected, abs=1e-3)
