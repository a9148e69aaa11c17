"""Cases that are easy to get wrong: `python -m benchmarks.hard_cases --data FOLDER`."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Option

from benchmarks import script
from msgrid_ros import Detections, Detector
from msgrid_ros.boxes import contains, points_in
from msgrid_ros.classes import object_class
from msgrid_ros.cli.options import Device, Engine
from msgrid_ros.io.kitti_layout import list_frames
from msgrid_ros.io.scans import read_scan
from msgrid_ros.model.weights import DEFAULT_WEIGHTS, load
from msgrid_ros.synthetic import Placed, Sensor, Street, street_scan
from msgrid_training.data.sensors import add_range_noise, downsample

CHILD_M = 1.1
CLEAR_POINTS = 50
"""A person with fewer is left out."""
SURE_SCORE, SURE_RANGE_M = 0.7, 40.0
"""Boxes above this score and within this range should be found again in a spoiled scan."""
SPOILED_EVERY = 6
"""One scan in so many is spoiled."""
CLOSE_M = 3.0

Detect = Callable[[np.ndarray], Detections]
Case = Callable[[Detect, Path], Iterator[bool]]
"""Gives, for each of its objects, whether the answer is right."""


def children(detect: Detect, data: Path) -> Iterator[bool]:
    """Real pedestrians, shrunk where they stand, and thinned as a smaller body would be."""
    rng = np.random.default_rng(0)
    for points, people in _labelled(data, "pedestrian"):
        kept = np.ones(len(points), bool)
        for box in people:
            rows, feet, scale = (
                points_in(box, points),
                box[:3] - (0, 0, box[5] / 2),
                CHILD_M / box[5],
            )
            points[rows, :3] = feet + (points[rows, :3] - feet) * scale
            kept[rows] = rng.random(len(rows)) < scale**2
        yield from _named(detect(points[kept]), people, "pedestrian")


def seated(detect: Detect, data: Path) -> Iterator[bool]:
    for points, people in _labelled(data, "person_sitting"):
        yield from _named(detect(points), people, "pedestrian")


def close_people(detect: Detect, data: Path) -> Iterator[bool]:
    """One real and one ray-cast scan from a low sensor."""
    for name in "rellis_person_at_2m", "synthetic_person_at_2m":
        found = detect(read_scan(data / f"cases/scans/{name}.bin"))
        yield "pedestrian" in found.labels[np.hypot(*found.boxes[:, :2].T) < CLOSE_M]


def close_trucks(detect: Detect, _: Path) -> Iterator[bool]:
    """Ray-cast, alongside and from 1 to 10 m ahead, with KITTI's beams and wider ones."""
    places = [(0, 3.4), (3, -3.6), (-5, 3.4), (5, 0), (8, 0), (14, 0)]
    for sensor in Sensor(), Sensor(beams=32, elevation_deg=(-25, 15)):
        for x, y in places:
            street = Street(0.0, traffic=False, objects=(Placed("truck", x, y),))
            scan = street_scan(sensor=sensor, street=street)
            found, own = detect(scan.points), scan.points[points_in(scan.boxes[0], scan.points)]
            large = found.boxes[_groups(found) == "large"]
            yield bool((contains(large, own).mean(axis=1) > 0.5).any())


def wall(detect: Detect, data: Path) -> Iterator[bool]:
    """A real wall is no large vehicle."""
    yield "large" not in _groups(detect(read_scan(data / "cases/scans/hdl32_wall.pcd")))


def found_again(
    detect: Detect, data: Path, spoil: Callable[[np.ndarray], np.ndarray]
) -> Iterator[bool]:
    for frame in list_frames(data / "kitti", "val_subset")[::SPOILED_EVERY]:
        points = read_scan(frame.scan)[:, :3]
        clean, found = detect(points), detect(spoil(points))
        sure = (clean.scores > SURE_SCORE) & (np.hypot(*clean.boxes[:, :2].T) < SURE_RANGE_M)
        for box, group in zip(clean.boxes[sure], _groups(clean)[sure], strict=True):
            yield from _named(found, box[None], group)


CASES: dict[str, Case] = {
    "children of 1.1 m": children,
    "seated people": seated,
    "people 2 m from a low sensor": close_people,
    "close trucks": close_trucks,
    "a wall is no truck": wall,
    "found again with 10 cm of noise": partial(
        found_again, spoil=lambda points: add_range_noise(points, 0.1, np.random.default_rng(0))
    ),
    "found again when downsampled to 0.3 m": partial(
        found_again, spoil=partial(downsample, cell_m=0.3)
    ),
}


def _labelled(data: Path, label: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The validation scans that clearly show such objects, and their boxes."""
    for frame in list_frames(data / "kitti", "val_subset"):
        if label in frame.labels:
            points, boxes = read_scan(frame.scan).copy(), frame.boxes[frame.labels == label]
            clear = contains(boxes, points).sum(axis=1) >= CLEAR_POINTS
            if clear.any():
                yield points, boxes[clear]


def _groups(found: Detections) -> np.ndarray:
    return np.array([object_class(label).group for label in found.labels], str)


def _named(found: Detections, boxes: np.ndarray, group: str) -> list[bool]:
    """Whether each box has a detection of this group at its place."""
    own = found.boxes[_groups(found) == group]
    apart = np.linalg.norm(boxes[:, None, :2] - own[:, :2], axis=2)
    return (apart < np.maximum(0.5, boxes[:, 3:4] / 4)).any(axis=1).tolist()


def run_case(case: Case, detector: Callable[[], Detector], data: Path) -> list[bool]:
    """Each scan gets a new detector, which knows no mounting."""
    return list(case(lambda points: detector()(points), data))


def main(
    data: Annotated[Path, Option(help="Holds cases/ and kitti/.")],
    weights: Annotated[list[Path] | None, Option(help="May be repeated; or `default`.")] = None,
    device: Device = "auto",
    engine: Engine = "auto",
) -> None:
    """Count, for one or more weights, the hard cases that get the right answer."""
    rows: script.Rows = {title: {} for title in CASES}
    for path in weights or [Path("default")]:
        network = load(DEFAULT_WEIGHTS if path == Path("default") else path).network
        for title, case in CASES.items():
            right = run_case(case, partial(Detector, network, device, engine), data)
            rows[title][str(path)] = f"{sum(right)} of {len(right)}"
    script.show("Right answers at the default thresholds", rows)


if __name__ == "__main__":
    script.run(main)
