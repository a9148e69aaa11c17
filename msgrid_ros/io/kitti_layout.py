"""The labelled frames of a folder: KITTI's object or tracking layout, or a user's own boxes."""

import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from msgrid_ros.errors import MsgridError
from msgrid_ros.io.kitti import DONT_CARE, NO_OBJECTS, Objects, read_labels, read_tracks, to_boxes
from msgrid_ros.io.kitti_calibration import Calibration, read_calibration
from msgrid_ros.io.scans import SCAN_SUFFIXES
from msgrid_ros.io.text import read_table, read_text

ALL = "all"
"""The split that needs no list: every labelled frame."""

_NEIGHBOURS = ("training", ".", "object/training", "kitti/training")


class Frame(NamedTuple):
    """One labelled scan. The scan itself is not read, and need not exist."""

    name: str
    """Such as "000042", or "0003/000042" in a tracking sequence."""
    scan: Path
    boxes: np.ndarray
    """(M, 9) in the LiDAR's frame, without DontCare regions."""
    labels: np.ndarray
    """(M,) the boxes' classes in lower case."""
    drive: str = ""
    """The recording that the frame comes from, where that is known."""
    calibration: Calibration | None = None
    """None without a camera: then the whole scan is labelled."""
    objects: Objects = NO_OBJECTS
    """KITTI's label lines: first those of `boxes`, in the same order, then the DontCare regions."""


def list_frames(root: Path, split: str = ALL) -> list[Frame]:
    """The frames of a split: a name in ROOT/ImageSets, the path of such a list, or "all".

    In the tracking layout a split lists sequences, and may be given directly, as "0000,0003".
    """
    layouts = {"label_2": _object_frames, "label_02": _tracking_frames, "labels": _own_frames}
    for neighbour in _NEIGHBOURS:
        for labels, read in layouts.items():
            folder = root.absolute() / neighbour
            if (folder / labels).is_dir():
                frames = read(folder, split_names(folder / labels, split))
                if not frames:
                    raise MsgridError(f"split {split!r} of {root} has no frames")
                return frames
    raise MsgridError(
        f"{root} holds no labelled scans: expected training/label_2 (KITTI objects), "
        "training/label_02 (KITTI tracking), or points/ and labels/ (your own boxes)"
        if root.is_dir()
        else f"{root} is not a folder"
    )


def read_boxes(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The (M, 9) boxes and (M,) classes of a label file in the LiDAR's frame."""
    layout = "x y z length width height, then yaw or roll pitch yaw, then the class"
    labels, values = read_table(path, -1, (8, 10), layout)
    boxes = values if values.shape[1] == 9 else np.insert(values, [6, 6], 0, axis=1)
    if (boxes[:, 3:6] <= 0).any():
        raise MsgridError(f"{path}: a box has a size that is not positive ({layout})")
    if (np.abs(boxes[:, 6:]) > 2 * np.pi + 0.01).any():
        raise MsgridError(f"{path}: an angle exceeds 2π; give angles in radians")
    return boxes, labels


def frame_name(file: str | Path) -> str:
    """A scan's or label file's name without its suffix. Any other dot, as in a time, stays."""
    return re.sub(r"(\.(bin|pcd|npy|txt|png))+$", "", Path(file).name, flags=re.IGNORECASE)


def split_names(labels: Path, split: str) -> list[str]:
    """The frames, or tracking sequences, that a split takes from a folder of label files."""
    lists = [labels.parent / "ImageSets", labels.parent.parent / "ImageSets"]
    candidates = [folder / f"{split.removesuffix('.txt')}.txt" for folder in lists]
    path = next((path for path in [*candidates, Path(split)] if path.is_file()), None)
    if path:
        names = [frame_name(line.strip()) for line in read_text(path).splitlines() if line.strip()]
    elif split == ALL:
        return sorted(path.stem for path in labels.glob("[!.]*.txt") if path.stem != "classes")
    elif labels.name == "label_02" and split.replace(",", "").isdecimal():
        names = split.split(",")
    else:
        known = sorted(path.stem for folder in lists for path in folder.glob("*.txt"))
        raise MsgridError(
            f"no split {split!r}: choose from {', '.join([*known, ALL])}, or give the path of a "
            "text file that lists one frame a line"
        )
    digits = {"label_2": 6, "label_02": 4}.get(labels.name, 0)
    kept = [not name.isdecimal() or (labels / f"{name}.txt").exists() for name in names]
    names = [name if keep else name.zfill(digits) for name, keep in zip(names, kept, strict=True)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise MsgridError(f"{path or split} lists {repeated[0]} more than once")
    return names


def _object_frames(folder: Path, names: list[str]) -> list[Frame]:
    mapping = folder.parent / "object_to_raw.tsv"
    rows = [line.split() for line in read_text(mapping).splitlines()] if mapping.exists() else []
    drives = {row[0]: row[2] for row in rows if len(row) > 2}
    return [
        _kitti_frame(
            name,
            folder / f"velodyne/{name}.bin",
            drives.get(name, ""),
            read_labels(folder / f"label_2/{name}.txt"),
            read_calibration(folder / f"calib/{name}.txt", folder / f"image_2/{name}.png"),
        )
        for name in names
    ]


def _tracking_frames(folder: Path, sequences: list[str]) -> list[Frame]:
    frames = []
    for sequence in sequences:
        tracks = read_tracks(folder / f"label_02/{sequence}.txt")
        image = folder / f"image_02/{sequence}/000000.png"
        calibration = read_calibration(folder / f"calib/{sequence}.txt", image)
        for scan in sorted(folder.glob(f"velodyne/{sequence}/{'[0-9]' * 6}.bin")):
            name, objects = f"{sequence}/{scan.stem}", tracks.get(int(scan.stem), NO_OBJECTS)
            frames.append(_kitti_frame(name, scan, f"tracking_{sequence}", objects, calibration))
    return frames


def _own_frames(folder: Path, names: list[str]) -> list[Frame]:
    files = sorted(folder.glob("points/*"))
    scans = {frame_name(path): path for path in files if path.suffix.lower() in SCAN_SUFFIXES}
    if missing := [name for name in names if name not in scans]:
        raise MsgridError(f"frame {missing[0]} has no scan in {folder / 'points'}")
    return [Frame(name, scans[name], *read_boxes(folder / f"labels/{name}.txt")) for name in names]


def _kitti_frame(
    name: str, scan: Path, drive: str, objects: Objects, calibration: Calibration
) -> Frame:
    regions = objects.names == DONT_CARE
    boxed = objects[~regions]
    objects = objects[np.argsort(regions, kind="stable")]
    return Frame(name, scan, to_boxes(boxed, calibration), boxed.names, drive, calibration, objects)
