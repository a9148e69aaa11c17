"""The labelled frames that a run learns from, and those that it is scored on."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from msgrid_ros.errors import MsgridError
from msgrid_ros.io.kitti import DONT_CARE
from msgrid_ros.io.kitti_layout import ALL, Frame, list_frames


class Source(NamedTuple):
    split: str
    frames: list[Frame]

    def describe(self) -> dict[str, Any]:
        """What the frames are, wherever they are kept."""
        digest = hashlib.sha256()
        for frame in self.frames:
            size = frame.scan.stat().st_size if frame.scan.exists() else 0
            digest.update(f"{frame.name} {size} {frame.labels.tolist()}".encode())
            digest.update((frame.boxes.round(3) + 0.0).tobytes())
        name = Path(self.split).name
        return {"split": name, "frames": len(self.frames), "digest": digest.hexdigest()[:16]}


def read_sources(roots: Sequence[Path], splits: Sequence[str]) -> list[Source]:
    """Splits go with roots in order. A root without one gives `train` if it has lists, else all."""
    if len(splits) > len(roots):
        raise MsgridError("there are more --split options than --data folders")
    sources = []
    for root, split in zip_longest(roots, splits):
        split = split or ("train" if _has_lists(root) else ALL)
        sources.append(Source(split, list_frames(root, split)))
    return sources


def own_classes(frames: Sequence[Frame]) -> list[str]:
    """The labels of the frames that are not KITTI's, commonest first."""
    counts = Counter(str(label) for f in frames if not f.calibration for label in f.labels)
    return [label for label, _ in counts.most_common() if label != DONT_CARE]


def check_held_out(validation: Sequence[Frame], training: Sequence[Frame]) -> None:
    seen = {frame.scan.resolve() for frame in training}
    if shared := [frame.name for frame in validation if frame.scan.resolve() in seen]:
        raise MsgridError(
            f"{len(shared)} validation frames, such as {shared[0]}, are training frames too: "
            "give --split and --val-split lists that share none"
        )


def _has_lists(root: Path) -> bool:
    beside = (root / "label_2").is_dir() and (root / "../ImageSets").is_dir()
    return beside or (root / "ImageSets").is_dir() or any(root.glob("*/ImageSets"))
