"""Levelling in any frame, on real scans: `python -m benchmarks.levelling --data FOLDER`."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from scipy.spatial.transform import Rotation

from benchmarks import script
from benchmarks.bench import Bench
from benchmarks.script import Rows, Tables
from msgrid_ros import Detections, Detector, MsgridError
from msgrid_ros.boxes import transform_points
from msgrid_ros.cli.options import Weights
from msgrid_ros.io.kitti_layout import list_frames
from msgrid_ros.io.scans import read_scan
from msgrid_ros.road import survey
from msgrid_ros.road.levelling import Leveller

SCANS = {
    "KITTI": ("kitti/training/velodyne/*", "tracking/training/velodyne/*/*", "semantic/*.bin"),
    "KITTI drives": ("raw/*/*/velodyne_points/data/*",),
    "Astyx": ("sets/astyx/points/*",),
    "other sets": ("sets/[!a]*/points/*", "sets/argoverse2/points/*", "sets/astyx_os1/points/*"),
    "single scans": ("cases/scans/[!s]*", "sensors/*.bin"),
    "rooms": ("sensors/*.pcd",),
}
"""Every real scan. The rooms show no floor, so that any answer for them is judged against z."""
WRONG_DEG, UPRIGHT_DEG, TILT_DEG = 10, 30, 60
OFFSETS_M = (1, 10, 100, 1e3, 1e6)
SURE_SCORE, WITHIN_M, SAME_BOX_M = 0.7, 40, 0.5


def frame(rotation: Rotation | None = None, offset: Any = 0) -> np.ndarray:
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = (rotation or Rotation.identity()).as_matrix(), offset
    return matrix


def moved(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """As float64. A driver's zeros for "no return" are left out first."""
    return transform_points(points[points[:, :3].any(axis=1)].astype(float), matrix)


def random_frame(rng: np.random.Generator) -> np.ndarray:
    """Any rotation with z within `TILT_DEG` of up or down, and an offset of any size."""
    cosine = rng.uniform(np.cos(np.radians(TILT_DEG)), 1) * rng.choice((-1, 1))
    angles = rng.uniform(0, 2 * np.pi), np.arccos(cosine), rng.uniform(0, 2 * np.pi)
    return frame(Rotation.from_euler("zyz", angles), rng.normal(0, rng.choice(OFFSETS_M), 3))


def frames(bench: Bench, every: int) -> Tables:
    """Each scan alone in `rounds` random frames, against its up in its own frame."""
    rows: Rows = {}
    rng, count = np.random.default_rng(0), bench.detector._count_objects
    for name, patterns in SCANS.items():
        paths = sorted(path for pattern in patterns for path in bench.folder(".").glob(pattern))
        tally = Counter(dict.fromkeys(("clouds", "refused", "wrong", "wrong, z near up"), 0))
        for path in paths[::every]:
            points = read_scan(path)
            points, recorded = moved(points, np.eye(4)), survey(points, (0, 0)).mounting
            up = recorded.up if recorded.measured else (0, 0, 1)
            for matrix in (random_frame(rng) for _ in range(bench.rounds)):
                truth = matrix[:3, :3] @ up
                tally["clouds"] += 1
                try:
                    view = Leveller()(transform_points(points, matrix), count_objects=count)
                except MsgridError:
                    tally["refused"] += 1
                    continue
                if truth @ view.mounting.up < np.cos(np.radians(WRONG_DEG)):
                    tally["wrong"] += 1
                    tally["wrong, z near up"] += int(truth[2] > np.cos(np.radians(UPRIGHT_DEG)))
        rows[name] = dict(tally)
    rows["all"] = {key: sum(row[key] for row in rows.values()) for key in tally}
    yield f"Up in random frames; wrong is over {WRONG_DEG}° off", rows


def _cut(points: np.ndarray, _: Detections) -> np.ndarray:
    return points[points[:, 2] > np.tan(np.radians(-7)) * np.hypot(*points[:, :2].T)]


def _filtered(points: np.ndarray, found: Detections) -> np.ndarray:
    return points[~found.road]


_POLE = Rotation.from_euler("y", -50, degrees=True)
_UTM, _GIVEN = frame(offset=(456789.123, 5432109.876, 321.5)), "UTM, with the sensor given"
CASES: dict[str, tuple[np.ndarray, Callable[[np.ndarray, Detections], np.ndarray] | None]] = {
    "base_link 4 m behind": (frame(offset=(4, 0, 1.73)), None),
    "origin 1 m under the road": (frame(offset=(0, 0, 2.73)), None),
    "odom, 70 m away": (frame(Rotation.from_euler("z", 1), (43.3, -55.7, 2.2)), None),
    "UTM": (_UTM, None),
    _GIVEN: (_UTM, None),
    "origin 8 m high, pitched 50°": (frame(_POLE, _POLE.apply((0, 0, -6.27))), None),
    "optical axes": (frame(Rotation.from_matrix([[0, -1, 0], [0, 0, -1], [1, 0, 0]])), None),
    "ground removed, origin 2.3 m high": (frame(offset=(0, 0, -0.57)), _filtered),
    "ground removed, origin 3 m high": (frame(offset=(0, 0, -1.27)), _filtered),
    "lowest beam at -7°": (frame(), _cut),
}


def boxes(bench: Bench, every: int) -> Tables:
    """How many of a scan's sure, near boxes are found again, each time by a new detector."""

    def detect(points: np.ndarray, sensors: np.ndarray | None = None) -> Detections:
        return Detector(bench.network, "cpu")(points, sensors=sensors)

    gaps: dict[str, list[float]] = {name: [] for name in CASES}
    tallies = {name: Counter({"refused": 0, "height off by 0.3 m": 0}) for name in CASES}
    scans = list_frames(bench.kitti, bench.split("val_subset", "val"))[::every]
    for points in (read_scan(scan.scan) for scan in scans):
        plain = detect(points)
        near = np.hypot(*plain.boxes[:, :2].T) < WITHIN_M
        centres = plain.boxes[near & (plain.scores > SURE_SCORE), :3]
        for name, (matrix, edit) in CASES.items():
            places = np.full((1, 3), np.inf)
            try:
                cloud = moved(edit(points, plain) if edit else points, matrix)
                found = detect(cloud, matrix[None, :3, 3] if name == _GIVEN else None)
            except MsgridError:
                tallies[name]["refused"] += 1
            else:
                places = np.vstack((places, found.transformed(np.linalg.inv(matrix)).boxes[:, :3]))
                height = (found.mounting.levelling @ matrix)[2, 3]
                tallies[name]["height off by 0.3 m"] += int(
                    abs(height - plain.mounting.height) > 0.3
                )
            gaps[name] += np.linalg.norm(centres[:, None] - places, axis=2).min(axis=1).tolist()
    rows = {
        name: {
            "boxes": len(gap),
            "% found again": 100 * np.mean(np.less(gap, SAME_BOX_M)),
            "median shift cm": 100 * np.median(gap),
            **tallies[name],
        }
        for name, gap in gaps.items()
    }
    yield f"The same objects in another frame, on {len(scans)} KITTI scans", rows


SECTIONS = {"frames": frames, "boxes": boxes}


def main(
    data: Annotated[Path, typer.Option(help="Holds kitti/ and the other real scans.")],
    only: Annotated[str, typer.Option(help="Sections, with commas between.")] = ",".join(SECTIONS),
    every: Annotated[int, typer.Option(min=1, help="Take every so many scans.")] = 1,
    rounds: Annotated[int, typer.Option(min=1, help="Random frames for each scan.")] = 20,
    weights: Weights = None,
) -> None:
    """Measure how often levelling is wrong or refuses, and whether the boxes stay the same."""
    bench = Bench(data, weights, scans=1, rounds=rounds)
    for name in script.choose(only, SECTIONS):
        for title, rows in SECTIONS[name](bench, every):
            script.show(title, rows)


if __name__ == "__main__":
    script.run(main)
