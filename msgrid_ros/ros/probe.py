"""A short listen to a live topic, for `msgrid doctor`."""

import time
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from msgrid_ros.errors import MsgridError
from msgrid_ros.io.messages import nanoseconds
from msgrid_ros.io.transforms import NoTransformError, TransformTree
from msgrid_ros.ros.available import require_ros

DISCOVERY_S = 5.0
"""How long to look for a publisher."""
SETTLE_S = 1.0
"""How long to go on looking for others, once one is found."""


class Heard(NamedTuple):
    topic: str | None
    """None if none was named, and there is not exactly one to choose."""
    cloud: Any
    """The last PointCloud2, or None."""
    stamps: list[int]
    """Each cloud's stamp, in nanoseconds."""
    arrivals: list[float]
    """When each arrived, in monotonic seconds."""
    publishers: int
    reliable: bool
    cloud_topics: list[str]
    to_base: np.ndarray | None = None
    """4 × 4, from the cloud's frame to the vehicle's, if TF has it."""


def listen(topic: str | None, seconds: float, base_frame: str = "base_link") -> Heard:
    """Subscribe as the node would, to `topic` or else to the only PointCloud2 topic."""
    require_ros()
    from msgrid_ros.ros.inbox import Inbox
    from msgrid_ros.ros.session import ros_session
    from msgrid_ros.ros.tf import listen_to_tf
    from msgrid_ros.ros.topics import cloud_topics, wrong_type

    last: Any = None
    transforms, to_base = TransformTree(), None
    stamps: list[int] = []
    arrivals: list[float] = []

    def note(cloud: Any) -> None:
        nonlocal last
        last = cloud
        stamps.append(nanoseconds(cloud.header.stamp))
        arrivals.append(time.monotonic())

    with ros_session() as session:
        node = session.node("msgrid_doctor")
        listen_to_tf(node, transforms, lambda _: None)
        session.wait(lambda: cloud_topics(node), DISCOVERY_S)
        session.wait(seconds=SETTLE_S)
        topics = cloud_topics(node)
        if topic is None and len(topics) != 1:
            return Heard(None, None, [], [], 0, True, topics)
        inbox = Inbox(node, topic or topics[0], note)
        session.wait(seconds=seconds)
        if fault := wrong_type(node, inbox.topic):
            raise MsgridError(fault)
        if stamps:
            with suppress(NoTransformError):  # the newest cloud may be ahead of its transforms
                to_base = transforms.look_up(
                    base_frame, last.header.frame_id, stamps[len(stamps) // 2]
                )
        publishers = len(inbox.publishers)
        return Heard(
            inbox.topic,
            last,
            stamps,
            arrivals,
            publishers,
            inbox.reliable,
            cloud_topics(node),
            to_base,
        )
