"""KITTI's label and result files, and their conversion to and from LiDAR boxes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from msgrid_ros.boxes import CORNER_SIGNS, EDGES
from msgrid_ros.errors import MsgridError
from msgrid_ros.io.kitti_calibration import NEAR_M, Calibration
from msgrid_ros.io.text import read_table

DONT_CARE = "dontcare"
UNKNOWN_ALPHA = -10.0

_LABEL = "class, truncation, occlusion, alpha, image box, height, width, length, x, y, z, rotation"


@dataclass(frozen=True)
class Objects:
    """The lines of one label or result file. Indexing selects lines."""

    names: np.ndarray
    """(M,) classes in lower case: "car", "van", "person_sitting", "dontcare" and so on."""
    values: np.ndarray
    """(M, 15) the remaining columns, as the properties below name them."""

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, rows: np.ndarray | slice) -> "Objects":
        return Objects(self.names[rows], self.values[rows])

    truncation = property(lambda self: self.values[:, 0], doc="(M,) the share outside the image.")
    occlusion = property(lambda self: self.values[:, 1], doc="(M,) 0 clear to 2 hidden; 3 unknown.")
    alpha = property(lambda self: self.values[:, 2], doc="(M,) the heading as the camera sees it.")
    image_boxes = property(lambda self: self.values[:, 3:7], doc="(M, 4) left, top, right, bottom.")
    sizes = property(lambda self: self.values[:, 9:6:-1], doc="(M, 3) length, width, height.")
    locations = property(lambda self: self.values[:, 10:13], doc="(M, 3) bottom centres, camera.")
    rotation_y = property(lambda self: self.values[:, 13], doc="(M,) about the camera's y axis.")
    scores = property(lambda self: self.values[:, 14], doc="(M,) 1 for labels.")


NO_OBJECTS = Objects(np.empty(0, str), np.empty((0, 15)))


def read_labels(path: Path) -> Objects:
    """One frame's label file, DontCare regions included."""
    return _objects(*read_table(path, 0, (15, 16), _LABEL))


def read_results(path: Path) -> Objects:
    """One frame's result file: labels with a score."""
    return _objects(*read_table(path, 0, (16,), f"{_LABEL}, score"))


def read_tracks(path: Path) -> dict[int, Objects]:
    """A tracking sequence's labels, by frame number. Frames without objects are absent.

    Truncation is a level here, 0, 1 or 2, so that any truncated object fails every difficulty.
    """
    names, values = read_table(path, 2, (17, 18), f"frame, track, {_LABEL}")
    objects = _objects(np.where(names == "person", "person_sitting", names), values[:, 2:])
    frames = values[:, 0].astype(int)
    order = np.argsort(frames, kind="stable")
    numbers, starts = np.unique(frames[order], return_index=True)
    return {
        int(n): objects[rows] for n, rows in zip(numbers, np.split(order, starts)[1:], strict=True)
    }


def format_results(objects: Objects) -> str:
    """The text of a result file, with class names as KITTI spells them."""
    lines = []
    for name, (truncation, occlusion, *rest, score) in zip(
        objects.names, objects.values.tolist(), strict=True
    ):
        spelt = "DontCare" if name == DONT_CARE else "_".join(name.capitalize().split())
        numbers = " ".join(f"{value:.4f}" for value in rest)
        lines.append(f"{spelt} {truncation:g} {occlusion:.0f} {numbers} {score:.6f}\n")
    return "".join(lines)


def write_results(path: Path, objects: Objects) -> None:
    try:
        path.write_text(format_results(objects), encoding="utf-8")
    except OSError as error:
        raise MsgridError(f"cannot write {path}: {error.strerror}") from None


def check_only_results(folder: Path) -> None:
    """Refuse to replace text files of another kind, such as labels."""
    for path in folder.glob("*.txt"):
        try:
            read_results(path)
        except MsgridError:
            raise MsgridError(f"{path} is not a result file: name a new folder") from None


def to_boxes(objects: Objects, calibration: Calibration) -> np.ndarray:
    """(M, 9) upright LiDAR boxes, one a line. Those of DontCare lines mean nothing."""
    boxes = np.zeros((len(objects), 9))
    boxes[:, :3] = calibration.to_lidar(objects.locations)
    boxes[:, 3:6] = objects.sizes
    boxes[:, 2] += boxes[:, 5] / 2
    boxes[:, 8] = wrap(-objects.rotation_y - np.pi / 2)
    return boxes


def from_boxes(
    boxes: np.ndarray,
    labels: Sequence[str] | np.ndarray,
    scores: np.ndarray,
    calibration: Calibration,
) -> Objects:
    """One line for each (M, 9) LiDAR box, which keeps its centre and loses its roll and pitch.

    A box that the camera cannot see gets an empty image box; `in_view` tells which.
    """
    boxes = np.asarray(boxes, float)
    values = np.full((len(boxes), 15), -1.0)
    objects = Objects(np.char.lower(np.asarray(labels, str)), values)
    objects.sizes[:] = boxes[:, 3:6]
    objects.locations[:] = calibration.to_camera(boxes[:, :3] - boxes[:, 5:6] * (0, 0, 0.5))
    objects.rotation_y[:] = wrap(-boxes[:, 8] - np.pi / 2)
    objects.alpha[:] = wrap(objects.rotation_y + np.arctan2(boxes[:, 1], boxes[:, 0]))
    objects.image_boxes[:] = _image_boxes(objects, calibration)
    objects.scores[:] = scores
    return objects


def in_view(objects: Objects) -> np.ndarray:
    """(M,) booleans: whether any part of each object falls inside the image."""
    return (objects.image_boxes[:, 2:] > objects.image_boxes[:, :2]).all(axis=1)


def to_results(
    boxes: np.ndarray,
    labels: Sequence[str] | np.ndarray,
    scores: np.ndarray,
    calibration: Calibration,
) -> Objects:
    """What belongs in a result file: the boxes in the camera's view, as only that is labelled."""
    objects = from_boxes(boxes, labels, scores, calibration)
    return objects[in_view(objects)]


def wrap(angles: np.ndarray) -> np.ndarray:
    """The same angles, from -π up to π."""
    return (angles + np.pi) % (2 * np.pi) - np.pi


def _objects(names: np.ndarray, values: np.ndarray) -> Objects:
    scores = np.ones((len(names), 15 - values.shape[1]))
    return Objects(names, np.hstack([values, scores]))


def _image_boxes(objects: Objects, calibration: Calibration) -> np.ndarray:
    """(M, 4) bounds in the image of the part of each box that lies in front of the camera."""
    along, across, up = (CORNER_SIGNS * objects.sizes[:, None] / 2).transpose(2, 0, 1)
    cos, sin = np.cos(objects.rotation_y)[:, None], np.sin(objects.rotation_y)[:, None]
    down = -up - objects.sizes[:, 2:] / 2
    offsets = np.stack([along * cos + across * sin, down, across * cos - along * sin], axis=-1)
    corners = objects.locations[:, None] + offsets

    # A corner behind the camera would project to the wrong side, so slide it along its edges.
    start, end = corners[:, EDGES.ravel()], corners[:, EDGES[:, ::-1].ravel()]
    short, rise = np.maximum(NEAR_M - start[..., 2:], 0), end[..., 2:] - start[..., 2:]
    ends = start + short / np.maximum(rise, 1e-9) * (end - start)
    seen = np.maximum(start[..., 2:], end[..., 2:]) > NEAR_M
    pixels = calibration.project(ends)
    low = np.where(seen, pixels, np.inf).min(axis=1)
    high = np.where(seen, pixels, -np.inf).max(axis=1)
    return np.hstack([low, high]).clip(0, np.tile(calibration.image_size, 2) - 1)
