"""Real scans with their road, into which objects are pasted."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from msgrid_ros.boxes import contains, points_in, transform_boxes, transform_points
from msgrid_ros.classes import object_class
from msgrid_ros.detector import Detector
from msgrid_ros.io.kitti_layout import LabelledScan
from msgrid_ros.io.scans import read_scan
from msgrid_ros.road import Ground, survey
from msgrid_ros.road.surface import Surface
from msgrid_training.datasets import DataSet

OBSTACLE_BAND_M = (0.3, 2.2)
LIKELY = 0.15
"""In an unlabelled place, a detection with this score is cut out."""
_LIKELY_LARGE = 0.6
"""A large one needs more: most of the others are walls, which is what there is to learn."""
_CUT_MARGIN_M = 0.35
_CARRIER_M = 2.8
_MOST_MISSED_M = 0.5
_FADE_RAD = np.radians(30)


class Sweep(NamedTuple):
    """Points and their objects, level, with the sensor at the origin."""

    points: np.ndarray
    """(N, 4) float32."""
    beams: np.ndarray
    """(N,) numbers, consecutive for neighbouring beams."""
    boxes: np.ndarray
    """(M, 9)."""
    objects: np.ndarray
    """(M,) rows of the object bank."""
    hidden: np.ndarray
    """(M,) booleans: which objects are mostly out of sight."""


class Backdrop(NamedTuple):
    sweep: Sweep
    surface: Surface
    """Its heights count from the ground under the sensor."""
    sensor_height: float
    obstacles: np.ndarray
    """(n, 2) float16 positions of the points that stand in an object's way."""
    ahead: float
    half_view: float
    """Labels cover the bearings within this angle of `ahead`."""
    labelled: np.ndarray
    """(classes,) booleans: the classes of which every object here has a box."""
    elevations: np.ndarray
    """Of the sensor's beams, rising, in radians."""

    def road_z(self, xy: np.ndarray) -> np.ndarray:
        """Beside the view, where the road was not measured, it fades into the level plane."""
        turns = (np.arctan2(xy[:, 1], xy[:, 0]) - self.ahead + np.pi) % (2 * np.pi) - np.pi
        trust = 1 - ((np.abs(turns) - self.half_view) / _FADE_RAD).clip(0, 1)
        return self.surface.at(xy)[0] * trust - self.sensor_height

    def stand(self, boxes: np.ndarray, rng: np.random.Generator) -> None:
        """Set boxes on the road. Real objects miss the estimated road too, and a few by much."""
        spread = 0.025 + 0.0017 * np.hypot(boxes[:, 0], boxes[:, 1])
        errors = (rng.standard_t(3, len(boxes)) * spread).clip(-_MOST_MISSED_M, _MOST_MISSED_M)
        boxes[:, 2] = self.road_z(boxes[:, :2]) + boxes[:, 5] / 2 + errors


def read_backdrop(
    frame: LabelledScan, dataset: DataSet, labelled: np.ndarray, first_object: int, cut: np.ndarray
) -> Backdrop:
    """The labelled part of a frame, whose boxes are to be the bank's rows from `first_object`.

    The other points are removed, so that no loss can take them for background. So are those in
    the boxes `cut`.
    """
    points = read_points(frame)
    covered = dataset.covers_points(frame, points)
    points, beams = points[covered], dataset.beams(points)[covered]
    ground = survey(points, OBSTACLE_BAND_M)
    unsure = dataset.left_out(frame, points) & ~ground.road
    unsure[unsure] = ~contains(frame.boxes, points[unsure], 0.2).any(axis=0)
    unsure |= _inside(cut, points) & ~ground.road
    objects = first_object + np.arange(len(frame.boxes))
    sweep = Sweep(points[~unsure], beams[~unsure], frame.boxes, objects, dataset.hidden(frame))
    return _level(sweep, ground, dataset.view(frame), labelled)


def read_sides(
    frame: LabelledScan, dataset: DataSet, labelled: np.ndarray, finder: Callable[[], Detector]
) -> Iterator[Backdrop]:
    """A whole scan's unlabelled left and right, without the objects that may stand there."""
    points, (middle, half_view) = read_points(frame), dataset.view(frame)
    turns = (np.arctan2(points[:, 1], points[:, 0]) - middle + np.pi) % (2 * np.pi) - np.pi
    if half_view > np.pi / 2 or not np.any(np.abs(turns) > 3):
        return
    found, beams = finder()(points), dataset.beams(points)
    large = np.array([object_class(label).group == "large" for label in found.labels], bool)
    likely = found.boxes[~large | (found.scores > _LIKELY_LARGE)]
    ground = survey(points, OBSTACLE_BAND_M)
    sure = ground.road | ~_inside(np.vstack([likely, frame.boxes]), points)
    sure &= np.hypot(points[:, 0], points[:, 1]) > _CARRIER_M
    for side in -1, 1:
        rows = sure & (side * turns > half_view)
        sweep = Sweep(
            points[rows], beams[rows], np.empty((0, 9)), np.empty(0, int), np.empty(0, bool)
        )
        view = middle + side * (np.pi + half_view) / 2, (np.pi - half_view) / 2
        yield _level(sweep, ground, view, labelled, rows[ground.indices])


def _inside(boxes: np.ndarray, points: np.ndarray) -> np.ndarray:
    inside = np.zeros(len(points), bool)
    for box in boxes + np.array((0, 0, 0, 2, 2, 2, 0, 0, 0)) * _CUT_MARGIN_M:
        inside[points_in(box, points)] = True
    return inside


def _level(
    sweep: Sweep,
    ground: Ground,
    view: tuple[float, float],
    labelled: np.ndarray,
    in_the_way: np.ndarray | slice = slice(None),
) -> Backdrop:
    levelling = ground.mounting.levelling.copy()
    levelling[2, 3] -= ground.mounting.sensor_height
    points, beams = transform_points(sweep.points, levelling), sweep.beams.astype(np.int16)
    sweep = sweep._replace(
        points=points, beams=beams, boxes=transform_boxes(sweep.boxes, levelling)
    )
    obstacles = ground.points[in_the_way, :2].astype(np.float16)
    x, y = levelling[:2, :2] @ (np.cos(view[0]), np.sin(view[0]))
    rises = np.arctan2(points[:, 2], np.hypot(points[:, 0], points[:, 1]))
    _, rows, counts = np.unique(beams, return_inverse=True, return_counts=True)
    elevations = np.sort(np.bincount(rows, rises) / counts)
    road = ground.surface, ground.mounting.sensor_height
    return Backdrop(sweep, *road, obstacles, np.arctan2(y, x), view[1], labelled, elevations)


def read_points(frame: LabelledScan) -> np.ndarray:
    """(N, 4) finite points. Where only a frame's `velodyne_objects` file exists, those."""
    objects = frame.scan.parent.with_name("velodyne_objects") / frame.scan.name
    path = objects if objects.exists() and not frame.scan.exists() else frame.scan
    points = read_scan(path) if path.stat().st_size else np.empty((0, 4), np.float32)
    points = np.pad(points.astype(np.float32), ((0, 0), (0, 4 - points.shape[1])))
    return points[np.isfinite(points).all(axis=1)]
