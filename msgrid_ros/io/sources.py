"""Any input as one kind of stream: a bag, a KITTI folder, a folder of scans, or scan files."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cache, partial
from pathlib import Path

from msgrid_ros.errors import MsgridError
from msgrid_ros.io import USUAL_RATE_HZ
from msgrid_ros.io.frames import NS_PER_S, Frame, Source, Transform
from msgrid_ros.io.kitti_layout import ALL, OBJECTS, OWN, frame_name, scan_folders, split_names
from msgrid_ros.io.oxts import LIDAR_FRAME, lidar_pose, vehicle_pose
from msgrid_ros.io.recordings import START_NS, recognise
from msgrid_ros.io.scans import SCAN_SUFFIXES, read_scan, read_sensor
from msgrid_ros.io.storage.names import BAG_SUFFIXES, METADATA, is_bag_file, storage_files

_UNREAD_SUFFIXES = (".e57", ".xyz", ".pts", ".ptx", ".npz", ".pcap", ".lvx", ".lvx2", ".drc")
"""Point clouds of formats that have no reader here."""


def open_source(
    path: str | Path | Sequence[Path],
    topic: str | Sequence[str] | None = None,
    split: str | None = None,
    rate: float = USUAL_RATE_HZ,
) -> Source:
    """Open one input, or several scan files.

    `topic` chooses one or several of a bag's cloud topics. `split` is a list of KITTI object
    frames, or a tracking sequence's number. `rate`, in Hz, spaces scans that have no times.
    """
    paths = [Path(path)] if isinstance(path, str | Path) else list(path)
    if not 1e-3 <= rate <= 1e6:
        raise MsgridError(f"the rate must be a positive number of scans a second, not {rate}")
    for path in paths:
        if not path.exists():
            raise MsgridError(f"{path}: no such file or folder")
        scan = path.is_file() and path.suffix.lower() in SCAN_SUFFIXES
        if not scan and len(paths) > 1:
            raise MsgridError(f"{path} is not a scan file: give one bag or folder at a time")
    path, topics = paths[0], [topic] if topic and isinstance(topic, str) else list(topic or ())
    bag = _is_bag(path, split)
    if topics and not bag:
        raise MsgridError(f"{path} is not a bag, so it has no topic {topics[0]}")
    if split and (bag or not path.is_dir()):
        raise MsgridError(f"{path} is not a KITTI folder, so it has no split {split}")
    if bag:
        from msgrid_ros.io.bag_reader import open_bag  # scans can be read without rosbags

        return open_bag(path, topics, rate)
    if not path.is_dir() and path.suffix.lower() not in SCAN_SUFFIXES:
        known = ", ".join(SCAN_SUFFIXES + BAG_SUFFIXES)
        raise MsgridError(f"{path} is neither a scan nor a bag; those end in {known}")
    return _scan_source(path, _find_scans(path, split) if path.is_dir() else paths, rate)


def _is_bag(path: Path, split: str | None) -> bool:
    """A recorder that was cut off leaves its folder without the metadata."""
    if not path.is_dir():
        return is_bag_file(path)
    signs = (path / METADATA).exists() + bool(storage_files(path))
    return signs == 2 or (signs == 1 and not any(map(_list_scans, scan_folders(path, split))))


def _list_scans(folder: Path) -> list[Path]:
    """In natural order: 9.pcd comes before 10.pcd, and 1.25.pcd before 1.5.pcd."""

    def order(scan: Path) -> list[str | Decimal]:
        parts = re.split(r"([0-9]+(?:\.[0-9]+)?)", scan.name)
        return [Decimal(part) if i % 2 else part for i, part in enumerate(parts)]

    scans = [path for path in folder.glob("[!.]*") if path.suffix.lower() in SCAN_SUFFIXES]
    return sorted(sorted(scans), key=order)


def _find_scans(root: Path, split: str | None) -> list[Path]:
    for folder in scan_folders(root, split):
        if scans := _list_scans(folder):
            if unread := [p for p in folder.iterdir() if p.suffix.lower() in _UNREAD_SUFFIXES]:
                logging.getLogger(__name__).warning(
                    "warning: %s is left out: its format has no reader", min(unread)
                )
            return scans if split in (None, ALL) else _select(scans, str(split))
        sequences = {path.name: path for path in sorted(folder.glob("[0-9]" * 4))}
        if folder.absolute().name == "velodyne" and sequences:
            chosen = split.zfill(4) if split else ", ".join(sequences)
            if chosen not in sequences:
                raise MsgridError(f"{root}: choose a sequence with --split: {', '.join(sequences)}")
            return _find_scans(sequences[chosen], None)
    raise MsgridError(f"{root} holds no bag, KITTI scans or {', '.join(SCAN_SUFFIXES)} files")


def _select(scans: list[Path], split: str) -> list[Path]:
    folder, by_name = scans[0].absolute().parent, {frame_name(scan): scan for scan in scans}
    names = split_names(OWN if folder.name == OWN.scans else OBJECTS, folder.parent, split)
    if missing := [name for name in names if name not in by_name]:
        raise MsgridError(
            f"{folder} lacks {len(missing)} of the {len(names)} scans of {split}, "
            f"starting with {missing[0]}"
        )
    if not names:
        raise MsgridError(f"the split {split} lists no frames")
    return [by_name[name] for name in names]


def _unique_names(scans: list[Path]) -> list[str]:
    """Each file's stem. Outputs are named after it, so files that share one are numbered."""
    stems = Counter(scan.stem for scan in scans)
    if max(stems.values()) == 1:
        return list(stems)
    return [f"{i:06d}_{scan.stem}" for i, scan in enumerate(scans)]


def _scan_source(path: Path, scans: list[Path], rate: float) -> Source:
    recording, names = recognise(scans), _unique_names(scans)
    times = recording.times or [START_NS + round(i * NS_PER_S / rate) for i in range(len(scans))]
    if times[-1] > times[0]:
        rate = (len(times) - 1) * NS_PER_S / (times[-1] - times[0])

    warn = cache(
        partial(logging.getLogger(__name__).warning, "warning: %s")
    )  # once, even in a loop

    def read(transforms: bool) -> Iterator[Frame | Transform]:
        unit = recording.unit_calibration if transforms else None
        if unit and not unit.exists():
            warn(f"{unit} is missing, so the vehicle's poses are left out")
            unit = None
        if transforms and recording.frame_id == LIDAR_FRAME:
            try:
                yield lidar_pose(times[0], unit)
            except MsgridError as error:
                warn(f"{error}; the vehicle's poses are left out")
                unit = None
                yield lidar_pose(times[0], None)
        fix = recording.fix if unit else None
        for scan, name, time in zip(scans, names, times, strict=True):
            try:
                if fix:
                    yield vehicle_pose(time, fix(scan), fix(scans[0]))
            except MsgridError as error:
                warn(f"{error}; its pose is left out")
            truth = partial(recording.truth, scan) if recording.truth else None
            camera = partial(recording.calibration, scan) if recording.calibration else None
            points, sensor = partial(read_scan, scan), partial(read_sensor, scan)
            yield Frame(name, time, time, recording.frame_id, points, truth, camera, sensor=sensor)

    timed = recording.times is not None
    return Source(path, recording.kind, len(scans), rate, recording.frame_id, read, timed=timed)
