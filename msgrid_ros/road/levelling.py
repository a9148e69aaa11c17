"""Which plane is the ground near the sensor, and which side of it is up."""

import numpy as np

from msgrid_ros.detections import Mounting
from msgrid_ros.road import planes


def find_mounting(
    points: np.ndarray, previous: Mounting | None, up: np.ndarray | None, ego_box: np.ndarray
) -> Mounting:
    sample = planes.draw_sample(points, ego_box)
    axis = np.array((0.0, 0.0, 1.0)) if up is None else up
    plane = planes.likeliest_plane(sample, axis, 0.8, 4.5)
    if not plane.any() or sample.shape[1] < 50:
        last = previous or Mounting()
        return Mounting(last.up, last.height, False)
    plane = planes.refit(sample, plane, True)
    heights = plane[:3] @ sample[:3] + plane[3]
    if plane[3] < -0.25 or (plane[3] < 0.25 and (heights < -0.3).sum() > (heights > 0.3).sum()):
        plane = -plane
    x, y, z, height = plane.tolist()
    return Mounting((x, y, z), height, True)
