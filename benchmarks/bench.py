"""The scans that are timed, and the ways of timing them."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.conditions import keep_beams
from benchmarks.script import kitti_in
from msgrid_ros import Detector, MsgridError
from msgrid_ros.io.kitti_layout import LabelledScan, list_frames
from msgrid_ros.io.scans import read_scan
from msgrid_ros.io.sources import open_source
from msgrid_ros.model.network import Network
from msgrid_ros.model.weights import DEFAULT_WEIGHTS, load
from msgrid_ros.synthetic import street_scan

HALF_VIEW_RAD = np.radians(40.7)
"""Of KITTI's camera."""

Job = tuple[Callable[[Any], object], Sequence[Any]]
"""A function, and the inputs that it is timed on."""


@dataclass
class Bench:
    data: Path | None
    weights: Path | None
    scans: int
    rounds: int

    @property
    def kitti(self) -> Path:
        if self.data is None:
            raise MsgridError("it needs --data")
        return kitti_in(self.data)

    def folder(self, name: str) -> Path:
        if self.data is None or not (self.data / name).is_dir():
            raise MsgridError(f"it needs --data with a folder {name}/")
        return self.data / name

    def split(self, name: str, full: str) -> str:
        """One of this project's lists of frames, or else the list that a complete KITTI has."""
        return name if (self.kitti / f"ImageSets/{name}.txt").exists() else full

    @cached_property
    def frames(self) -> list[LabelledScan]:
        frames = list_frames(self.kitti, self.split("whole_scans", "val"))
        count = min(self.scans, len(frames))
        return [frames[i * len(frames) // count] for i in range(count)]

    @cached_property
    def whole(self) -> list[np.ndarray]:
        """360° scans."""
        if self.data is None:
            return [street_scan(seed).points for seed in range(self.scans)]
        return [read_scan(frame.scan) for frame in self.frames]

    @cached_property
    def drive(self) -> list[np.ndarray]:
        """360° scans that follow each other at 10 Hz."""
        if self.data is None:
            return [street_scan(time=number / 10).points for number in range(self.scans)]
        drive = self.folder("raw/2011_09_26/2011_09_26_drive_0001_sync")
        return [
            frame.points()
            for frame in islice(open_source(drive).frames(), self.scans * self.rounds)
        ]

    @cached_property
    def camera(self) -> list[np.ndarray]:
        """The part of each that the camera sees."""
        if self.data is None:
            return [p[np.abs(np.arctan2(p[:, 1], p[:, 0])) < HALF_VIEW_RAD] for p in self.whole]
        return [
            in_view(frame, points) for frame, points in zip(self.frames, self.whole, strict=True)
        ]

    @staticmethod
    def thinned(scan: np.ndarray) -> np.ndarray:
        """Every fourth beam of a KITTI scan."""
        return keep_beams(scan, 4)

    @property
    def views(self) -> dict[str, list[np.ndarray]]:
        return {"camera view": self.camera, "360°": self.whole}

    @cached_property
    def network(self) -> Network:
        return load(self.weights or DEFAULT_WEIGHTS).network

    @cached_property
    def detector(self) -> Detector:
        """With its default settings, warm."""
        detector = Detector(self.network, "cpu")
        detector.warm_up()
        return detector

    def race(self, jobs: Mapping[str, Job]) -> dict[str, np.ndarray]:
        """Milliseconds for every call. The jobs take turns, so all meet the same disturbances."""
        times: dict[str, list[float]] = {name: [] for name in jobs}
        for _ in range(self.rounds):
            for name, (function, inputs) in jobs.items():
                function(inputs[-1])
                times[name] += [milliseconds(function, item) for item in inputs]
        return {name: np.array(samples) for name, samples in times.items()}


def in_view(frame: LabelledScan, points: np.ndarray) -> np.ndarray:
    return points[frame.calibration.visible(points)] if frame.calibration else points


def milliseconds(function: Callable[..., object], *arguments: Any) -> float:
    start = time.perf_counter()
    function(*arguments)
    return 1e3 * (time.perf_counter() - start)


def spread(samples_ms: np.ndarray) -> dict[str, float]:
    median, slow = np.percentile(samples_ms, (50, 99))
    return {"median ms": float(median), "99th ms": float(slow)}


def memory_mb(field: str, process: int | str = "self") -> float:
    """VmRSS or its peak VmHWM, as Linux reports them; 0 once the process has ended."""
    lines = Path(f"/proc/{process}/status").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6
