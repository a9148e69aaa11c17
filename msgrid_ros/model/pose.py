"""Box geometry in PyTorch, in the convention of `msgrid_ros.boxes`."""

import torch
from torch import Tensor

from msgrid_ros import ops
from msgrid_ros.boxes import rotation_rows


def axes(boxes: Tensor) -> Tensor:
    """(..., 3, 3) matrices whose columns are each box's axes."""
    rows = rotation_rows(boxes[..., 6:].cos().unbind(-1), boxes[..., 6:].sin().unbind(-1))
    return torch.stack([entry for row in rows for entry in row], dim=-1).unflatten(-1, (3, 3))


def exact_matmul(a: Tensor, b: Tensor) -> Tensor:
    """A product of coordinates, which mixed precision must not round."""
    if a.is_cpu and not torch.is_autocast_enabled("cpu"):
        return a @ b
    with torch.autocast(a.device.type, enabled=False):
        return a @ b


def to_local(points: Tensor, boxes: Tensor, box_axes: Tensor) -> Tensor:
    """(R, G, 3) scene points in the frames of their (R, 9) boxes."""
    return exact_matmul(points - boxes[:, None, :3], box_axes)


def to_scene(points: Tensor, boxes: Tensor, box_axes: Tensor) -> Tensor:
    """The inverse of `to_local`."""
    return exact_matmul(points, box_axes.mT) + boxes[:, None, :3]


def road_tilt(slopes: Tensor, yaw: Tensor) -> Tensor:
    """(..., 2) roll and pitch of a box that stands on a road of (..., 2) slope dz/dx, dz/dy."""
    cos, sin = yaw.cos(), yaw.sin()
    pitch = -(slopes[..., 0] * cos + slopes[..., 1] * sin).atan()
    roll = ((slopes[..., 1] * cos - slopes[..., 0] * sin) * pitch.cos()).atan()
    return torch.stack([roll, pitch], dim=-1)


def on_road(boxes: Tensor, slopes: Tensor) -> Tensor:
    """The boxes, tilted as the road under them is."""
    return torch.cat([boxes[..., :6], road_tilt(slopes, boxes[..., 8]), boxes[..., 8:]], dim=-1)


def heading_code(yaw: Tensor) -> Tensor:
    """(..., 4): cos and sin of twice the yaw, which ignore front and back, then of the yaw."""
    twice = 2 * yaw
    return torch.stack([twice.cos(), twice.sin(), yaw.cos(), yaw.sin()], dim=-1)


def heading(code: Tensor) -> Tensor:
    """The yaw of a noisy `heading_code`. Its second pair only chooses between front and back."""
    yaw = torch.atan2(code[..., 1], code[..., 0]) / 2
    return yaw + torch.pi * (code[..., 2] * yaw.cos() + code[..., 3] * yaw.sin() < 0)


def footprint_iou(a: Tensor, b: Tensor) -> Tensor:
    """(B, M, N) bird's-eye IoU of (B, M, 9) and (B, N, 9) boxes."""
    shared = ops.footprint_overlap(a, b)
    areas = (a[..., 3] * a[..., 4])[:, :, None] + (b[..., 3] * b[..., 4])[:, None]
    return shared / (areas - shared).clamp(min=1e-6)
