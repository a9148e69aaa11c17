"""ROS 2 bags that `ros2 bag play` reads from Humble on."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Final

import numpy as np
from rosbags import interfaces as ros
from rosbags.rosbag2 import StoragePlugin, Writer

from msgrid_ros.errors import MsgridError
from msgrid_ros.io.atomic import atomic_output
from msgrid_ros.io.bag_reader import check_sqlite_path
from msgrid_ros.io.bag_types import bag_type, typestore
from msgrid_ros.io.frames import Frame, Transform
from msgrid_ros.io.messages import CLOUD, cloud_message, header_message, transforms_message

_METADATA_VERSION: Final = 8  # Humble cannot parse version 9's QoS profiles
_UNSET = ros.QosTime(0, 0)
_LATCHED = ros.Qos(
    history=ros.QosHistory.KEEP_LAST,
    depth=1,
    reliability=ros.QosReliability.RELIABLE,
    durability=ros.QosDurability.TRANSIENT_LOCAL,
    deadline=_UNSET,
    lifespan=_UNSET,
    liveliness=ros.QosLiveliness.AUTOMATIC,
    liveliness_lease_duration=_UNSET,
    avoid_ros_namespace_conventions=False,
)


class BagWriter:
    """Adds each topic when its first message comes."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._connections: dict[str, ros.Connection] = {}
        self._static: dict[str, Transform] = {}

    @property
    def topics(self) -> list[str]:
        return sorted(self._connections)

    def write(self, topic: str, time: int, message: Any) -> None:
        """Record a message that was built with `bag_type`, at a time in nanoseconds."""
        kind = message.__msgtype__
        self._write(topic, kind, time, typestore().serialize_cdr(message, kind))

    def write_cloud(self, topic: str, frame: Frame, points: np.ndarray | None = None) -> None:
        """Record a frame's cloud: from a bag as it was, with all its fields."""
        if frame.cdr is not None:
            self._write(topic, CLOUD, frame.time, frame.cdr)
            return
        header = header_message(bag_type, frame.stamp, frame.frame_id)
        points = frame.points() if points is None else points
        self.write(topic, frame.time, cloud_message(bag_type, header, points))

    def write_transform(self, transform: Transform) -> None:
        topic, transforms = "/tf", [transform]
        if transform.static:  # a late subscriber gets only the last message, so it holds them all
            self._static[transform.child] = transform
            topic, transforms = "/tf_static", list(self._static.values())
        self.write(topic, transform.time, transforms_message(bag_type, transforms))

    def _write(self, topic: str, kind: str, time: int, data: bytes | memoryview) -> None:
        if topic not in self._connections:
            qos = [_LATCHED] if topic == "/tf_static" else []
            self._connections[topic] = self._writer.add_connection(
                topic, kind, typestore=typestore(), offered_qos_profiles=qos
            )
        self._writer.write(self._connections[topic], time, data)


@contextmanager
def create_bag(path: Path, overwrite: bool = False, mcap: bool = False) -> Iterator[BagWriter]:
    """A bag folder that appears at `path` once it is whole. Humble needs a plugin for MCAP."""
    if path.suffix in (".bag", ".db3", ".mcap"):
        hint = "; --mcap selects MCAP" if path.suffix == ".mcap" else ""
        raise MsgridError(
            f"{path}: a ROS 2 bag is a folder, so name it without {path.suffix}{hint}"
        )
    if not mcap:
        check_sqlite_path(path.resolve())
    storage = StoragePlugin.MCAP if mcap else StoragePlugin.SQLITE3
    try:
        with (
            atomic_output(path, overwrite, holds=(".yaml", ".db3", ".mcap")) as folder,
            Writer(folder, version=_METADATA_VERSION, storage_plugin=storage) as writer,
        ):
            yield BagWriter(writer)
    except sqlite3.Error as error:
        raise MsgridError(f"cannot write {path}: {error}") from None
