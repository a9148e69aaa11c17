"""The box convention, and its geometry in NumPy.

A box is nine numbers: centre x, y, z; length, width, height along its own x, y, z axes; and roll,
pitch, yaw in radians, with R = Rz(yaw) · Ry(pitch) · Rx(roll) as in ROS. Its front faces its +x.

      5 ---- 4          z
     /|     /|          |  x
    6 ---- 7 |          | /
    | 1 ---| 0     y ---+
    |/     |/
    2 ---- 3
"""

from typing import Any

import numpy as np

CORNER_SIGNS = np.array(
    [(x, y, z) for z in (-1, 1) for x, y in ((1, -1), (1, 1), (-1, 1), (-1, -1))], np.float32
)
EDGES = np.array(
    [(i + top, (i + 1) % 4 + top) for top in (0, 4) for i in range(4)]
    + [(i, i + 4) for i in range(4)]
)


def rotations(boxes: np.ndarray) -> np.ndarray:
    """(M, 3, 3) matrices whose columns are each box's axes."""
    turns = boxes[:, 6:9].T.astype(float)
    rows = rotation_rows(np.cos(turns), np.sin(turns))
    return np.ascontiguousarray(np.array(rows).transpose(2, 0, 1))


def rotation_rows(cosines: Any, sines: Any) -> tuple[tuple[Any, Any, Any], ...]:
    """The entries of R, from the cosines and sines of roll, pitch and yaw: arrays or tensors."""
    (cr, cp, cy), (sr, sp, sy) = cosines, sines
    cy_sp, sy_sp = cy * sp, sy * sp
    return (
        (cy * cp, cy_sp * sr - sy * cr, cy_sp * cr + sy * sr),
        (sy * cp, sy_sp * sr + cy * cr, sy_sp * cr - cy * sr),
        (-sp, cp * sr, cp * cr),
    )


def angles(matrices: np.ndarray) -> np.ndarray:
    """(M, 3) roll, pitch and yaw of (M, 3, 3) rotation matrices."""
    r = matrices.transpose(1, 2, 0)
    yaw = np.arctan2(r[1, 0], r[0, 0])
    pitch = np.arctan2(-r[2, 0], np.hypot(r[0, 0], r[1, 0]))
    # Roll is found with the yaw undone, so the two agree even for a box that points straight up.
    left = np.cos(yaw) * r[1] - np.sin(yaw) * r[0]
    return np.column_stack((np.arctan2(-left[2], left[1]), pitch, yaw))


def quaternions(boxes: np.ndarray) -> np.ndarray:
    """(M, 4) orientations as x, y, z, w."""
    halves = boxes[:, 6:9].T.astype(float) / 2  # SciPy's conversion takes ten times as long
    (cr, cp, cy), (sr, sp, sy) = np.cos(halves), np.sin(halves)
    a, b, c, d = sr * cp, cr * sp, sr * sp, cr * cp
    return np.column_stack((a * cy - b * sy, b * cy + a * sy, d * sy - c * cy, d * cy + c * sy))


def corners(boxes: np.ndarray) -> np.ndarray:
    """(M, 8, 3) corners, numbered as in the drawing above."""
    local = CORNER_SIGNS * boxes[:, None, 3:6] / 2
    return local @ rotations(boxes).transpose(0, 2, 1) + boxes[:, None, :3]


def transform_points(points: np.ndarray, transform: np.ndarray) -> np.ndarray:
    """(N, 3 or more) points moved by a 4 × 4 rigid transform. Further columns are kept."""
    moved = points.copy()
    matrix = transform.astype(points.dtype)
    moved[:, :3] = points[:, :3] @ matrix[:3, :3].T + matrix[:3, 3]
    return moved


def transform_boxes(boxes: np.ndarray, transform: np.ndarray) -> np.ndarray:
    """(M, 9) boxes moved by a 4 × 4 rigid transform."""
    moved = transform_points(boxes, transform)
    moved[:, 6:9] = angles(transform[:3, :3] @ rotations(boxes))
    return moved


def to_box_frame(points: np.ndarray, box: np.ndarray) -> np.ndarray:
    """(N, 3) coordinates of points along one box's own axes."""
    return (points[:, :3] - box[:3]) @ rotations(box[None])[0].astype(points.dtype)


def contains(boxes: np.ndarray, points: np.ndarray, margin: float = 0.0) -> np.ndarray:
    """(M, N) booleans: whether each box, grown by `margin` on every side, holds each point."""
    local = (points[None, :, :3] - boxes[:, None, :3]) @ rotations(boxes)
    return (np.abs(local) <= boxes[:, None, 3:6] / 2 + margin).all(axis=2)


def points_in(box: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The rows of the points in one box. On a whole scan this is much faster than `contains`."""
    reach = np.linalg.norm(box[3:6]) / 2
    (near,) = np.where(np.abs(points[:, 0] - box[0]) <= reach)
    near = near[np.abs(points[near, 1] - box[1]) <= reach]
    return near[contains(box[None], points[near])[0]]
