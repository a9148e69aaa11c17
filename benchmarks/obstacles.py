"""Whether all that stands in the way is reported, and nothing else.

Run it as `python -m benchmarks.obstacles --data FOLDER`.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Annotated, Any
from unittest.mock import patch

import numpy as np
import typer

from benchmarks import script
from benchmarks.bench import Bench, milliseconds
from benchmarks.conditions import keep_beams
from benchmarks.road import GROUND_CLASSES, semantic_scans
from benchmarks.script import Rows, Tables
from msgrid_ros import Detections, Detector
from msgrid_ros.boxes import contains, transform_points
from msgrid_ros.cli.options import Weights
from msgrid_ros.detector import observe
from msgrid_ros.io.frames import NS_PER_S, Transform
from msgrid_ros.io.kitti_layout import list_frames
from msgrid_ros.io.scans import read_scan
from msgrid_ros.io.sources import open_source
from msgrid_ros.io.transforms import TransformTree
from msgrid_ros.obstacles import Surroundings
from msgrid_ros.road.levelling import Leveller

UNSEEN = ("argoverse2", "astyx_os1", "dair_roadside", "dair_vehicle", "ddad", "lyft", "nuscenes")
LABELS_WITHIN_M, MIN_POINTS, ABOVE_BOTTOM_M, NEAR_M = 50.0, 10, 0.25, 0.3
ROAD_CLASSES, ROAD_WITHIN_M = (40, 60), 40.0
"""SemanticKITTI's road and lane markings."""
AHEAD_S, CORRIDOR_M = 3.0, 2.0
THINNINGS = {"KITTI": 1, "KITTI, a third of the beams": 3, "KITTI, a fifth of the beams": 5}

Drive = Iterator[tuple[np.ndarray, np.ndarray, float, np.ndarray]]
"""For each scan: its points, its labelled boxes, its time and its 4 × 4 pose."""


def unreported(points: np.ndarray, labelled: np.ndarray, found: Detections) -> np.ndarray:
    """For each labelled box: 1 if it is unreported, 0 if not, and NaN if it is not judged."""
    reported = np.concatenate((found.boxes, found.obstacles.boxes))
    reach = np.hypot(*reported[:, 3:5].T) / 2 + NEAR_M
    verdicts = np.full(len(labelled), np.nan)
    for n in np.flatnonzero(np.hypot(*labelled[:, :2].T) <= LABELS_WITHIN_M):
        box = labelled[n]
        own = points[np.abs(points[:, 0] - box[0]) < box[3] + box[4]]
        own = own[contains(box[None], own)[0] & (own[:, 2] > box[2] - box[5] / 2 + ABOVE_BOTTOM_M)]
        if len(own) >= MIN_POINTS:
            near = np.hypot(*(reported[:, :2] - box[:2]).T) < reach + box[3] + box[4]
            verdicts[n] = contains(reported[near], own, NEAR_M).any(axis=0).mean() < 0.5
    return verdicts


def objects(bench: Bench) -> Tables:
    """Labelled objects of which under half the points lie near a box or an obstacle."""
    sets = dict.fromkeys(THINNINGS, list_frames(bench.kitti, bench.split("val_subset", "val")))
    sets |= {name: list_frames(bench.folder(f"sets/{name}")) for name in ("astyx", *UNSEEN)}
    verdicts, counts = {}, {}
    for name, frames in sets.items():
        detector, judged, counts[name] = Detector(bench.network, "cpu"), [], []
        for number, frame in enumerate(frames):
            points = keep_beams(read_scan(frame.scan), THINNINGS.get(name, 1), number)
            found = detector(points)
            judged += [*unreported(points, frame.boxes, found)]
            counts[name].append(len(found.obstacles))
        verdicts[name] = np.array(judged)[np.isfinite(judged)]
    verdicts["all unseen sets"] = np.concatenate([verdicts[name] for name in UNSEEN])
    rows: Rows = {
        name: {"objects": len(v), "unreported": int(v.sum()), "%": 100 * v.mean()}
        for name, v in verdicts.items()
    }
    for name, numbers in counts.items():
        rows[name]["obstacles a scan"] = int(np.mean(numbers))
    yield "Unreported objects", rows


def under(boxes: np.ndarray, points: np.ndarray, margin: float = 0.0) -> np.ndarray:
    """(M, N) booleans: whether each point is within `margin` of each box, seen from above."""
    x, y = (points[None, :, :2] - boxes[:, None, :2]).transpose(2, 0, 1)
    cos, sin = np.cos(boxes[:, 8:]), np.sin(boxes[:, 8:])
    along = np.maximum(np.abs(x * cos + y * sin) - boxes[:, 3:4] / 2, 0)
    across = np.maximum(np.abs(y * cos - x * sin) - boxes[:, 4:5] / 2, 0)
    return np.hypot(along, across) <= margin


def road(bench: Bench) -> Tables:
    """Labelled ground points that lie under an obstacle. Thinning starts from each beam in turn."""
    groups = {
        "road": ROAD_CLASSES,
        "with parking": (*ROAD_CLASSES, 44),
        "all ground": GROUND_CLASSES,
    }
    scans, rows = [np.column_stack(scan) for scan in semantic_scans(bench)], {}
    for name, every in THINNINGS.items():
        clouds = [keep_beams(scan, every, first) for scan in scans for first in range(every)]
        hidden, kinds, ranges = np.concatenate([_covered(bench, c) for c in clouds], axis=1)
        near = ranges < ROAD_WITHIN_M
        chosen = {group: near & np.isin(kinds, classes) for group, classes in groups.items()}
        chosen["road farther away"] = ~near & np.isin(kinds, ROAD_CLASSES)
        rows[name] = {group: 100 * hidden[these].mean() for group, these in chosen.items()}
    yield f"Percent of SemanticKITTI's ground within {ROAD_WITHIN_M:.0f} m under an obstacle", rows


def _covered(bench: Bench, scan: np.ndarray) -> np.ndarray:
    """For (N, 5) points with their classes, three rows for the ground: covered, class, range."""
    boxes = Detector(bench.network, "cpu")(scan[:, :4].astype(np.float32)).obstacles.boxes
    ground = scan[np.isin(scan[:, 4], GROUND_CLASSES)]
    covered = np.any([under(box[None], ground)[0] for box in boxes], axis=0)
    return np.array((covered, ground[:, 4], np.hypot(*ground[:, :2].T)))


def _kitti_drive(folder: Path, every: int) -> Drive:
    tree = TransformTree()
    for event in open_source(folder).events():
        if isinstance(event, Transform):
            tree.add(event)
        else:
            pose = tree.look_up("world", event.frame_id, 0)
            points = keep_beams(event.points(), every, 0)
            yield points, event.truth().boxes, event.stamp / NS_PER_S, pose


def _posed_set(folder: Path) -> Drive:
    rows = np.loadtxt(folder / "poses.txt")
    for frame, row in zip(list_frames(folder), rows, strict=True):
        pose = np.vstack((row[2:].reshape(3, 4), (0, 0, 0, 1)))
        yield read_scan(frame.scan), frame.boxes, row[1], pose


def drives(bench: Bench) -> dict[str, Drive]:
    raw = sorted(bench.folder("raw").glob("*/*_sync"))
    found = {
        f"{name}, {folder.name[-9:-5]}": _kitti_drive(folder, every)
        for name, every in THINNINGS.items()
        for folder in raw
    }
    return found | {
        name: _posed_set(bench.folder(f"sets/{name}")) for name in ("lyft", "dair_vehicle")
    }


def in_corridor(boxes: np.ndarray, labelled: np.ndarray, path: np.ndarray) -> np.ndarray:
    """The boxes that reach into the corridor along a path, labelled objects aside."""
    boxes = boxes[under(boxes, path, CORRIDOR_M / 2).any(axis=1)]
    return boxes[~under(labelled, boxes, NEAR_M).any(axis=0)]


def paths(times: np.ndarray, poses: np.ndarray) -> Iterator[np.ndarray]:
    """For each scan, where the sensor went next, in that scan's frame."""
    for time, pose in zip(times, poses, strict=True):
        moments = time + np.linspace(0, AHEAD_S, 300)
        path = np.column_stack([np.interp(moments, times, axis) for axis in poses[:, :3, 3].T])
        yield transform_points(path, np.linalg.inv(pose))


def corridor(bench: Bench) -> Tables:
    """Scans with an obstacle where the vehicle then really drove."""
    rows: Rows = {}
    for name, drive in drives(bench).items():
        detector = Detector(bench.network, "cpu")
        scans = [(detector(points).obstacles.boxes, *rest) for points, *rest in drive]
        boxes, labelled, times, poses = zip(*scans, strict=True)
        ways = paths(np.array(times), np.array(poses))
        blocked = [len(found) > 0 for found in map(in_corridor, boxes, labelled, ways)]
        free = 100 * (1 - np.mean(blocked))
        rows[name] = {"scans": len(blocked), "blocked": int(sum(blocked)), "% free": free}
    yield f"The {CORRIDOR_M:.0f} m corridor of the next {AHEAD_S:.0f} s", rows


def _outside(detector: Detector, clouds: list[np.ndarray]) -> float:
    """The median share of a call that is not spent in the network."""
    runner, inside = detector._runner, []

    def timed(*arguments: Any) -> Any:
        start, result = perf_counter(), runner(*arguments)
        inside.append(1e3 * (perf_counter() - start))
        return result

    with patch.object(detector, "_runner", timed):
        times = [(milliseconds(detector, cloud), inside[-1]) for cloud in clouds]
    return float(np.median([1 - network / whole for whole, network in times]))


def share(bench: Bench) -> Tables:
    """The time of everything before and after the network, as a share of `Detector`'s.

    Each step is timed alone. Inside `Detector` they are slower, since the network empties the
    processor's caches. The last column is measured there, and includes building the answer.
    """
    detector, leveller = bench.detector, Leveller()
    survey = partial(observe, settings=detector.settings)

    def obstacles(job: tuple) -> None:
        scene = Surroundings(job[0], detector.clearance)
        scene.network_input()
        scene.obstacles(job[1])

    rows: Rows = {}
    noise = np.random.default_rng(0).normal
    inputs = {"a drive": bench.drive, "unrelated scans": bench.whole}
    for copies in (4, 16):
        tiled = [np.tile(scan, (copies, 1)) for scan in bench.whole[:: copies**2]]
        inputs[f"{copies} copies"] = [np.float32(c + noise(0, 0.02, c.shape)) for c in tiled]
    for name, clouds in inputs.items():
        views = [leveller(cloud) for cloud in clouds]
        answers = [detector(cloud) for cloud in clouds]
        named = [found.transformed(found.mounting.levelling).boxes for found in answers]
        jobs = {
            "levelling": (leveller, clouds),
            "road": (survey, views),
            "obstacles": (obstacles, list(zip(map(survey, views), named, strict=True))),
            "Detector": (detector, clouds),
        }
        *parts, whole = means = [float(np.median(ms)) for ms in bench.race(jobs).values()]
        row = {f"{step} ms": ms for step, ms in zip(jobs, means, strict=True)}
        rows[name] = {"points": int(np.mean([len(c) for c in clouds]))} | row
        rows[name] |= {"share": sum(parts) / whole, "not network": _outside(detector, clouds)}
    yield "Time before and after the network, on 360° scans and denser copies", rows


SECTIONS = {"objects": objects, "road": road, "corridor": corridor, "share": share}


def main(
    data: Annotated[Path, typer.Option(help="Holds kitti/, raw/, semantic/ and sets/.")],
    only: Annotated[str, typer.Option(help="Sections, with commas between.")] = ",".join(SECTIONS),
    weights: Weights = None,
) -> None:
    """Measure what the obstacles cover, what they leave out, and what they cost."""
    bench = Bench(data, weights, scans=16, rounds=3)
    for name in script.choose(only, SECTIONS):
        for title, rows in SECTIONS[name](bench):
            script.show(title, rows)


if __name__ == "__main__":
    script.run(main)
