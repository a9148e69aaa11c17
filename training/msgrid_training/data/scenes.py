"""Real scans, read once and kept in memory with their road."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from msgrid_ros.boxes import contains, transform_boxes, transform_points
from msgrid_ros.io.kitti import DONT_CARE
from msgrid_ros.io.kitti_layout import Frame
from msgrid_ros.io.scans import read_scan
from msgrid_ros.road import Ground, survey
from msgrid_ros.road.surface import Surface
from msgrid_training.perturb import beam_numbers

OBSTACLE_BAND_M = (0.3, 2.2)
_CAMERA_BEARING = np.radians(48)


class Scan(NamedTuple):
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


class Scene(NamedTuple):
    scan: Scan
    surface: Surface
    """Its heights count from the ground under the sensor."""
    sensor_height: float
    obstacles: np.ndarray
    """(n, 2) float16 positions of the points that stand in an object's way."""
    max_bearing: float
    """Labels cover the bearings within this angle of +x."""

    def road_z(self, xy: np.ndarray) -> np.ndarray:
        return self.surface.at(xy)[0] - self.sensor_height


def read_scene(frame: Frame, first_object: int) -> Scene:
    """The labelled part of a frame, whose boxes are to be the bank's rows from `first_object`."""
    points = read_points(frame)
    beams = beam_numbers(points) if frame.calibration else elevation_beams(points)
    if frame.calibration:
        visible = frame.calibration.visible(points)
        points, beams = points[visible], beams[visible]
    ground = survey(points, OBSTACLE_BAND_M)
    levelling = ground.mounting.levelling
    levelling[2, 3] = 0
    kept = ~_unlabelled(frame, points, ground)
    scan = Scan(
        transform_points(points[kept], levelling),
        beams[kept].astype(np.int16),
        transform_boxes(frame.boxes, levelling),
        first_object + np.arange(len(frame.boxes)),
        mostly_hidden(frame),
    )
    obstacles = ground.points[:, :2].astype(np.float16)
    max_bearing = _CAMERA_BEARING if frame.calibration else np.pi
    return Scene(scan, ground.surface, ground.mounting.height, obstacles, max_bearing)


def mostly_hidden(frame: Frame) -> np.ndarray:
    """(M,) booleans: the objects that KITTI's labels call largely occluded or truncated."""
    if frame.calibration is None:
        return np.zeros(len(frame.boxes), bool)
    objects = frame.objects[frame.objects.names != DONT_CARE]
    return (objects.occlusion > 1) | (objects.truncation > 0.3)


def read_points(frame: Frame) -> np.ndarray:
    """(N, 4) finite points. Where only a frame's `velodyne_objects` file exists, those."""
    path = frame.scan if frame.scan.exists() else _objects_file(frame)
    points = read_scan(path) if path.stat().st_size else np.empty((0, 4), np.float32)
    points = np.pad(points, ((0, 0), (0, 4 - points.shape[1])))
    return points[np.isfinite(points).all(axis=1)]


def elevation_beams(points: np.ndarray) -> np.ndarray:
    """Stand-ins for beams where the point order says nothing: bands of 0.4° of elevation."""
    elevations = np.arctan2(points[:, 2], np.hypot(points[:, 0], points[:, 1]))
    return np.floor(elevations / np.radians(0.4)).astype(int)


def _objects_file(frame: Frame) -> Path:
    path = frame.scan.parent.with_name("velodyne_objects") / frame.scan.name
    return path if path.exists() else frame.scan


def _unlabelled(frame: Frame, points: np.ndarray, ground: Ground) -> np.ndarray:
    """Which points stand in a DontCare region, and so may be objects that have no box."""
    if frame.calibration is None:
        return np.zeros(len(points), bool)
    regions = frame.objects[frame.objects.names == DONT_CARE].image_boxes[:, None]
    pixels = frame.calibration.pixels(points)
    inside = ((pixels >= regions[..., :2]) & (pixels <= regions[..., 2:])).all(axis=2).any(axis=0)
    inside &= ~ground.road
    inside[inside] = ~contains(frame.boxes, points[inside], 0.2).any(axis=0)
    return inside
