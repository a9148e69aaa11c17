"""What lies around a folder of KITTI scans: times, poses, calibration and labels.

Each function takes the scans and returns their `Recording`. Nothing but times is read until it is
asked for, so that detection does not depend on files that it does not need.
"""

import logging
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from msgrid_ros.errors import MsgridError
from msgrid_ros.io.frames import NS_PER_S, Truth
from msgrid_ros.io.kitti import DONT_CARE, Objects, read_labels, read_tracks, to_boxes
from msgrid_ros.io.kitti_calibration import Calibration, read_calibration
from msgrid_ros.io.kitti_layout import frame_name, read_boxes
from msgrid_ros.io.oxts import LIDAR_FRAME, read_fixes
from msgrid_ros.io.text import read_table, read_text
from msgrid_ros.io.tracklets import read_tracklets

START_NS = NS_PER_S
"""The first stamp of scans that have none. To tf2, zero would mean "the latest"."""

_NOTHING = Truth(np.empty((0, 9)), ())
_KITTI_PERIOD_NS = NS_PER_S // 10


class Recording(NamedTuple):
    """The functions take a scan's path. None means that the layout lacks that part."""

    kind: str
    frame_id: str = LIDAR_FRAME
    times: list[int] | None = None
    calibration: Callable[[Path], Calibration] | None = None
    truth: Callable[[Path], Truth] | None = None
    fix: Callable[[Path], np.ndarray] | None = None
    unit_calibration: Path | None = None
    """Places the LiDAR relative to the navigation unit that `fix` comes from."""


def recognise(scans: list[Path]) -> Recording:
    """Tell the layout from the names of the folders that the scans are in."""
    folder = scans[0].absolute().parent
    if all(scan.parent == scans[0].parent and scan.stem.isdecimal() for scan in scans):
        if folder.match("velodyne_points/data"):
            return _raw_drive(folder.parents[1], scans)
        if folder.match("velodyne/[0-9][0-9][0-9][0-9]"):
            return _tracking_sequence(folder.parents[1], folder.name, scans)
        if folder.name in ("velodyne", "velodyne_reduced"):
            return _object_frames(folder.parent)
    if folder.name == "points" and folder.with_name("labels").is_dir():  # as for training
        return Recording("labelled scans", "lidar", truth=_own_labels)
    return Recording("scan files", "lidar")


def _own_labels(scan: Path) -> Truth:
    labels = scan.absolute().parent.with_name("labels")
    boxes, names = read_boxes(labels / f"{frame_name(scan)}.txt")
    return Truth(boxes, names.tolist())


def _raw_drive(drive: Path, scans: list[Path]) -> Recording:
    calibration = cache(lambda: read_calibration(drive.parent))
    truth = None
    if (drive / "tracklet_labels.xml").exists():
        truth = _by_number(lambda: read_tracklets(drive / "tracklet_labels.xml"))
    elif (drive / "tracking_labels.txt").exists():
        truth = _by_number(lambda: _tracks(drive / "tracking_labels.txt", calibration()))
    stamps, unit = drive / "velodyne_points/timestamps.txt", drive.parent / "calib_imu_to_velo.txt"
    if not stamps.exists():
        logging.warning("%s is missing, so the scans are taken to be 0.1 s apart", stamps)
    return Recording(
        "KITTI raw drive",
        times=_read_times(stamps, scans) if stamps.exists() else _even_times(scans),
        calibration=lambda _: calibration(),
        truth=truth,
        fix=lambda scan: read_fixes(drive / f"oxts/data/{scan.stem}.txt")[0],
        unit_calibration=unit if (drive / "oxts/data").is_dir() else None,
    )


def _tracking_sequence(root: Path, sequence: str, scans: list[Path]) -> Recording:
    calib, labels, oxts = (
        root / name / f"{sequence}.txt" for name in ("calib", "label_02", "oxts")
    )
    calibration = cache(lambda: read_calibration(calib, root / f"image_02/{sequence}/000000.png"))
    fixes = cache(lambda: read_fixes(oxts))

    def fix(scan: Path) -> np.ndarray:
        if int(scan.stem) >= len(fixes()):
            raise MsgridError(f"{oxts} has no line for frame {scan.stem}")
        return fixes()[int(scan.stem)]

    return Recording(
        "KITTI tracking sequence",
        times=_even_times(scans),
        calibration=lambda _: calibration(),
        truth=_by_number(lambda: _tracks(labels, calibration())) if labels.exists() else None,
        fix=fix,
        unit_calibration=calib if oxts.exists() else None,
    )


def _object_frames(root: Path) -> Recording:
    def calibration(scan: Path) -> Calibration:
        return read_calibration(root / f"calib/{scan.stem}.txt", root / f"image_2/{scan.stem}.png")

    def truth(scan: Path) -> Truth:
        return _truth(read_labels(root / f"label_2/{scan.stem}.txt"), calibration(scan))

    labelled = (root / "label_2").is_dir()
    return Recording("KITTI scans", calibration=calibration, truth=truth if labelled else None)


def _by_number(read: Callable[[], dict[int, Truth]]) -> Callable[[Path], Truth]:
    frames = cache(read)
    return lambda scan: frames().get(int(scan.stem), _NOTHING)


def _truth(objects: Objects, calibration: Calibration, ids: np.ndarray | None = None) -> Truth:
    boxed = objects.names != DONT_CARE
    track_ids = None if ids is None else [f"{track:.0f}" for track in ids[boxed]]
    return Truth(to_boxes(objects[boxed], calibration), objects.names[boxed].tolist(), track_ids)


def _tracks(path: Path, calibration: Calibration) -> dict[int, Truth]:
    tracks = read_tracks(path)
    frames, ids = read_table(path, 2, (17, 18), "tracking labels")[1][:, :2].T
    return {n: _truth(objects, calibration, ids[frames == n]) for n, objects in tracks.items()}


def _even_times(scans: list[Path]) -> list[int]:
    return [START_NS + int(scan.stem) * _KITTI_PERIOD_NS for scan in scans]


def _read_times(path: Path, scans: list[Path]) -> list[int]:
    """Each scan's time, taken as UTC. A drive's missing scans may have blank lines, or none."""
    lines = [line.strip() for line in read_text(path).splitlines()]
    written = [line for line in lines if line]
    present = sorted(int(p.stem) for p in scans[0].parent.glob("*.bin") if p.stem.isdecimal())
    blank = {number for number, line in enumerate(lines) if not line}
    if len(written) == len(present):
        stamps = dict(zip(present, written, strict=True))
    else:
        stamps = dict(enumerate(lines if blank.isdisjoint(present) else written))
    times = []
    for scan in scans:
        stamp = stamps.get(int(scan.stem), "")
        try:
            if not re.fullmatch(r"20\d\d-\d\d-\d\d[ T]\d\d:\d\d:\d\d\.\d+", stamp):
                raise ValueError
            times.append(int(np.datetime64(stamp, "ns").astype(np.int64)))
        except ValueError:
            raise MsgridError(
                f"{path}: the time of {scan.name} is {stamp!r}, not like 2011-09-26 13:08:24.957"
            ) from None
    return times
