"""Real scans with barrels, which are cast with the scans' own rays. Only those get labels."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from msgrid_ros.boxes import contains, transform_boxes, transform_points
from msgrid_ros.io.kitti_layout import LabelledScan
from msgrid_ros.io.scans import read_scan
from msgrid_ros.road import survey
from msgrid_ros.synthetic.raycast import cast, pack
from msgrid_ros.synthetic.solids import Material, rod

BARREL_M = (0.6, 0.9)
"""Across and high, give or take a tenth."""
PER_SCAN = 4
RANGE_M = (5.0, 35.0)
CLEARANCE_M = 0.8
"""From a barrel's axis to anything else."""
NOISE_M = 0.02
MIN_POINTS = 5
TRIES = 60


def with_barrels(points: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The scan with up to `PER_SCAN` barrels on free ground, and their boxes."""
    ground = survey(points, (0.3, 2.0))
    to_scan, points, boxes = ground.mounting.to_cloud, points.copy(), []
    road = transform_points(points[ground.road, :3], ground.mounting.levelling)
    taken, ranges = ground.points[:, :2], np.hypot(road[:, 0], road[:, 1])
    chances = ranges**3 * (ranges > RANGE_M[0]) * (ranges < RANGE_M[1])  # far returns are rare
    distances = np.linalg.norm(points[:, :3], axis=1)
    rays = (points[:, :3] / distances[:, None].clip(min=1e-6)).astype(float)
    for foot in rng.choice(road, TRIES, p=chances / chances.sum()):
        if len(boxes) == PER_SCAN or (np.hypot(*(taken - foot[:2]).T) < CLEARANCE_M).any():
            continue
        across, high = BARREL_M * rng.uniform(0.9, 1.1, 2)
        box = np.array([[*foot[:2], foot[2] + high / 2, across, across, high, 0, 0, 0]])
        ends = transform_points(np.array([foot, np.add(foot, (0, 0, high))]), to_scan)
        barrel = rod(*ends, across / 2, Material(rng.uniform(0.1, 0.7)))
        stops = cast(pack([barrel]), rays[:, None], np.zeros((len(rays), 1)))[0][:, 0]
        (hit,) = np.where(stops < distances)
        if len(hit) >= MIN_POINTS and not _hides(boxes, points[hit]):
            distances[hit] = stops[hit] + rng.normal(0, NOISE_M, len(hit))
            points[hit, :3] = rays[hit] * distances[hit, None]
            points[hit, 3] = rng.normal(barrel.material.reflectance, 0.08, len(hit)).clip(0, 1)
            taken = np.vstack([taken, foot[:2]])
            boxes.append(transform_boxes(box, to_scan)[0])
    return points, np.reshape(boxes, (-1, 9))


def _hides(boxes: list[np.ndarray], points: np.ndarray) -> bool:
    return bool(contains(np.reshape(boxes, (-1, 9)), points, 0.1).any())


def write_site(folder: Path, splits: dict[str, Sequence[LabelledScan]], seed: int = 0) -> None:
    """A folder in our own layout, with a list for each split."""
    rng = np.random.default_rng(seed)
    for name in "points", "labels", "ImageSets":
        (folder / name).mkdir(parents=True)
    for split, frames in splits.items():
        (folder / f"ImageSets/{split}.txt").write_text("".join(f"{f.name}\n" for f in frames))
        for frame in frames:
            points, boxes = with_barrels(read_scan(frame.scan), rng)
            np.save(folder / f"points/{frame.name}.npy", points)
            lines = (f"{' '.join(f'{value:.4f}' for value in box)} barrel\n" for box in boxes)
            (folder / f"labels/{frame.name}.txt").write_text("".join(lines))
