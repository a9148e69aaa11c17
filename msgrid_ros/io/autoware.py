"""Objects and points in Autoware's messages, by its conventions."""

import os
from typing import Any

import numpy as np

from msgrid_ros.boxes import CORNER_SIGNS, rotations
from msgrid_ros.classes import UNKNOWN, object_class
from msgrid_ros.io.cdr import Ragged, Rows, serialise
from msgrid_ros.io.messages import point_records
from msgrid_ros.io.vision import pose_covariances, poses
from msgrid_ros.objects import Objects

DETECTED_OBJECTS = "autoware_perception_msgs/msg/DetectedObjects"
TRACKED_OBJECTS = "autoware_perception_msgs/msg/TrackedObjects"

_BOUNDING_BOX, _POLYGON = 0, 2
_UNAVAILABLE, _SIGN_UNKNOWN = 0, 1
_NOT_ESTIMATED = 1e4 * np.eye(6)
"""The covariance of what is not estimated. Zero would claim that it is known exactly."""
_PROCESS = np.frombuffer(os.urandom(8), np.uint8)
"""The first half of every UUID, so that two nodes never give the same one."""


def serialise_detected(header: Any, objects: Objects) -> bytes:
    return serialise(DETECTED_OBJECTS, header, [Rows(len(objects), _fields(objects))])


def serialise_tracked(header: Any, tracks: Objects) -> bytes:
    """A twist is along the object's own axes. An unknown one is zero, with a wide covariance."""
    assert tracks.ids is not None and tracks.velocities is not None
    assert tracks.covariances is not None
    axes = rotations(tracks.boxes)
    velocities = np.einsum("mi,mij->mj", tracks.velocities, axes)
    known = np.isfinite(velocities).all(axis=1)
    covariances = np.tile(_NOT_ESTIMATED, (len(tracks), 1, 1))
    covariances[known, :3, :3] = (axes.swapaxes(1, 2) @ tracks.covariances[:, 3:, 3:] @ axes)[known]
    numbers = tracks.ids.astype(">u8")[:, None].view(np.uint8)
    fields = _fields(tracks)
    fields["object_id"] = {"uuid": np.hstack([np.broadcast_to(_PROCESS, numbers.shape), numbers])}
    fields["kinematics"] |= {
        "twist_with_covariance": {
            "twist": {"linear": np.where(known[:, None], velocities, 0)},
            "covariance": covariances,
        },
        "acceleration_with_covariance": {"covariance": _NOT_ESTIMATED},
        "is_stationary": tracks.stationary,
    }
    return serialise(TRACKED_OBJECTS, header, [Rows(len(tracks), fields)])


def _fields(objects: Objects) -> dict[str, Any]:
    """What detected and tracked objects share. An obstacle is a polygon with a height."""
    unknown, sizes = objects.labels == UNKNOWN, objects.boxes[:, 3:6]
    labels = np.full(len(objects), object_class(UNKNOWN).autoware_label)
    labels[~unknown] = [object_class(n).autoware_label for n in objects.labels[~unknown].tolist()]
    footprints = CORNER_SIGNS[:4] * (0.5, 0.5, 0) * sizes[:, None]
    return {
        "existence_probability": objects.scores,
        "classification": [{"label": labels, "probability": 1}],
        "kinematics": {
            "pose_with_covariance": {
                "pose": poses(objects.boxes),
                "covariance": pose_covariances(objects),
            },
            "orientation_availability": np.where(unknown, _UNAVAILABLE, _SIGN_UNKNOWN),
        },
        "shape": {
            "type": np.where(unknown, _POLYGON, _BOUNDING_BOX),
            "footprint": {"points": Ragged(footprints, 4 * unknown)},
            "dimensions": np.where(unknown[:, None], sizes * (0, 0, 1), sizes),
        },
    }


def xyzirc(points: np.ndarray) -> np.ndarray:
    """(N, 3) or (N, 4) points as records of PointXYZIRC, the layout that Autoware's filters take.

    Intensities from 0 to 1 are stretched to 255, and larger ones are cut off there.
    """
    rest = [("intensity", "u1"), ("return_type", "u1"), ("channel", "<u2")]
    records = point_records(points[:, :3], rest)
    if points.shape[1] == 4:
        intensities = np.fmax(points[:, 3], 0)
        scale = 255 if intensities.max(initial=0) <= 1 else 1
        records["intensity"] = np.minimum(intensities * scale + 0.5, 255)
    return records
