"""Print one answer as JSON, decoded by Cyclone DDS from the wire format alone, without rclpy.

Run as root of a new network namespace: cyclone_client.py SCANS. It starts the node and a replay.
"""

import fcntl
import json
import os
import socket
import struct
import subprocess
import sys
from dataclasses import asdict

from cyclonedds.domain import Domain, DomainParticipant
from cyclonedds.idl import make_idl_struct
from cyclonedds.idl.types import array, float64, int32, sequence, uint32
from cyclonedds.sub import DataReader
from cyclonedds.topic import Topic
from cyclonedds.util import duration

SIOCSIFFLAGS, IFF_UP = 0x8914, 1
LOOPBACK_ONLY = """<CycloneDDS><Domain><General>
<Interfaces><NetworkInterface name="lo"/></Interfaces><AllowMulticast>false</AllowMulticast>
</General><Discovery>
<ParticipantIndex>auto</ParticipantIndex><Peers><Peer address="127.0.0.1"/></Peers>
</Discovery></Domain></CycloneDDS>"""


def message(package, name, **fields):
    return make_idl_struct(name, f"{package}::msg::dds_::{name}_", fields)


Time = message("builtin_interfaces", "Time", sec=int32, nanosec=uint32)
Header = message("std_msgs", "Header", stamp=Time, frame_id=str)
Vector = message("geometry_msgs", "Vector3", x=float64, y=float64, z=float64)
Quaternion = message("geometry_msgs", "Quaternion", x=float64, y=float64, z=float64, w=float64)
Pose = message("geometry_msgs", "Pose", position=Vector, orientation=Quaternion)
Uncertain = message("geometry_msgs", "PoseWithCovariance", pose=Pose, covariance=array[float64, 36])
Hypothesis = message("vision_msgs", "ObjectHypothesis", class_id=str, score=float64)
Result = message("vision_msgs", "ObjectHypothesisWithPose", hypothesis=Hypothesis, pose=Uncertain)
Box = message("vision_msgs", "BoundingBox3D", center=Pose, size=Vector)
Detection = message(
    "vision_msgs", "Detection3D", header=Header, results=sequence[Result], bbox=Box, id=str
)
Answer = message("vision_msgs", "Detection3DArray", header=Header, detections=sequence[Detection])

if __name__ == "__main__":
    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    os.environ["ROS_DOMAIN_ID"] = "7"
    domain, participant = Domain(7, LOOPBACK_ONLY), DomainParticipant(7)
    reader = DataReader(participant, Topic(participant, "rt/detections", Answer))
    msgrid = [sys.executable, "-m", "msgrid_ros"]
    commands = [[*msgrid, "node"], [*msgrid, "replay", sys.argv[1], "--loop"]]
    children = [subprocess.Popen(command, stdout=sys.stderr) for command in commands]
    try:
        answer = reader.take_one(timeout=duration(minutes=5))
    finally:
        for child in children:
            child.terminate()
            child.wait()
    assert "rclpy" not in sys.modules
    print(json.dumps(asdict(answer)))
