"""ROS messages, each built by one function for rclpy and for bags alike.

Every builder takes `types`, which gives the class of a name such as "std_msgs/msg/Header":
`installed_type` for rclpy, or `msgrid_ros.io.bag_types.bag_type` for bags. Numbers go in as Python
floats, because rclpy serialises a NumPy float32 or an int in a float64 field as garbage.
"""

import array
import importlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from msgrid_ros.io.cloud import DATATYPES
from msgrid_ros.io.frames import NS_PER_S, Transform
from msgrid_ros.objects import Objects

Types = Callable[[str], Any]

CLOUD = "sensor_msgs/msg/PointCloud2"
DETECTIONS = "vision_msgs/msg/Detection3DArray"
TRANSFORMS = "tf2_msgs/msg/TFMessage"
TRUTH_TOPIC = "/ground_truth/detections"
OWN_CLOUDS = ("road_points", "surface_points", "obstacle_points")
"""The detector's output topics that could be mistaken for its input."""
_DATATYPE_CODES = {np.dtype(kind): code for code, kind in DATATYPES.items()}
FAR_M = 30_000.0
"""Farther from the origin, as in UTM, float32 would lose millimetres."""


@cache
def installed_type(name: str) -> Any:
    """A message class of the ROS installation."""
    module, _, kind = name.replace("/", ".").rpartition(".")
    return getattr(importlib.import_module(module), kind)


def nanoseconds(stamp: Any) -> int:
    """A builtin_interfaces Time as one number."""
    return int(stamp.sec) * NS_PER_S + int(stamp.nanosec)


def header_message(types: Types, stamp: int, frame_id: str) -> Any:
    """A Header, from a stamp in nanoseconds."""
    sec, nanosec = divmod(int(stamp), NS_PER_S)
    time = types("builtin_interfaces/msg/Time")(sec=sec, nanosec=nanosec)
    return types("std_msgs/msg/Header")(stamp=time, frame_id=frame_id)


def geometry(types: Types, kind: str, values: Iterable[float]) -> Any:
    """A geometry_msgs "Point", "Vector3" or "Quaternion"."""
    fields = dict(zip("xyzw", map(float, values), strict=False))
    return types(f"geometry_msgs/msg/{kind}")(**fields)


def point_records(points: np.ndarray, others: Sequence[tuple[str, str]] = ()) -> np.ndarray:
    """(N, 3) or (N, 4) points as records of x, y, z and intensity, then zeros in the `others`.

    The numbers are float32, which every subscriber reads, unless that would lose the position.
    """
    some = np.abs(points[:: len(points) // 64 + 1, :3])
    kind = (
        "<f8"
        if points.dtype == float and (some > FAR_M).any(axis=1).sum() > len(some) / 2
        else "<f4"
    )
    names = ("x", "y", "z", "intensity")[: points.shape[1]]
    layout = np.dtype([*((name, kind) for name in names), *others])
    if not others:
        return np.ascontiguousarray(points, kind).view(layout)[:, 0]
    records = np.zeros(len(points), layout)
    for name, column in zip(names, points.T, strict=True):
        records[name] = column
    return records


def cloud_message(types: Types, header: Any, points: np.ndarray) -> Any:
    """A PointCloud2 of (N, 3) or (N, 4) points, or of records with named fields."""
    records = points if points.dtype.names else point_records(points)
    data: Any = records.view(np.uint8)
    if types is installed_type:  # rclpy converts anything else byte by byte
        raw, data = data, array.array("B")
        data.frombytes(raw)
    return types(CLOUD)(
        header=header,
        height=1,
        width=len(records),
        fields=[
            types("sensor_msgs/msg/PointField")(
                name=name, offset=offset, datatype=_DATATYPE_CODES[kind], count=1
            )
            for name, (kind, offset, *_) in dict(records.dtype.fields or {}).items()
        ],
        is_bigendian=False,
        point_step=records.itemsize,
        row_step=records.nbytes,
        data=data,
        is_dense=all(np.isfinite(records[axis]).all() for axis in "xyz"),
    )


def detections_message(types: Types, header: Any, objects: Objects) -> Any:
    """A Detection3DArray, as a message object. The node sends it as bytes, which is faster."""
    from msgrid_ros.io.bag_types import typestore
    from msgrid_ros.io.vision import serialise_detections

    def rebuilt(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(rebuilt, value))
        if not hasattr(value, "__msgtype__"):
            return value
        names = (name for name, _ in typestore().fielddefs[value.__msgtype__][1])
        return types(value.__msgtype__)(**{name: rebuilt(getattr(value, name)) for name in names})

    cdr = bytearray(serialise_detections(header, objects))
    return rebuilt(typestore().deserialize_cdr(memoryview(cdr), DETECTIONS))


def read_detections(message: Any) -> Objects:
    """The objects of a Detection3DArray, with their ids if those are all numbers."""
    boxes = np.empty((len(message.detections), 9))
    for box, detection in zip(boxes, message.detections, strict=True):
        pose, size = detection.bbox.center, detection.bbox.size
        box[:6] = [getattr(vector, axis) for vector in (pose.position, size) for axis in "xyz"]
        turn = Rotation.from_quat([getattr(pose.orientation, axis) for axis in "xyzw"])
        box[6:] = turn.as_euler("xyz")
    best = [detection.results[0].hypothesis for detection in message.detections]
    labels, scores = np.array([b.class_id for b in best]), np.array([b.score for b in best])
    ids = [detection.id for detection in message.detections]
    return Objects(boxes, labels, scores, np.array(ids) if all(map(str.isdecimal, ids)) else None)


def transforms_message(types: Types, transforms: Iterable[Transform]) -> Any:
    """A TFMessage, for /tf or /tf_static."""
    stamped = [
        types("geometry_msgs/msg/TransformStamped")(
            header=header_message(types, transform.stamp, transform.parent),
            child_frame_id=transform.child,
            transform=types("geometry_msgs/msg/Transform")(
                translation=geometry(types, "Vector3", transform.translation),
                rotation=geometry(types, "Quaternion", transform.rotation),
            ),
        )
        for transform in transforms
    ]
    return types(TRANSFORMS)(transforms=stamped)


def read_transforms(message: Any, time: int, static: bool) -> Iterator[Transform]:
    """The transforms of a TFMessage that was recorded at `time`."""
    for pose in message.transforms:
        shift, turn = pose.transform.translation, pose.transform.rotation
        yield Transform(
            time,
            nanoseconds(pose.header.stamp),
            pose.header.frame_id.lstrip("/"),
            pose.child_frame_id.lstrip("/"),
            (shift.x, shift.y, shift.z),
            (turn.x, turn.y, turn.z, turn.w),
            static,
        )
