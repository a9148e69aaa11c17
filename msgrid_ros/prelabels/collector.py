"""Takes the pipeline's answers for a recording, and at its end gives the pre-labelled scans."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from msgrid_ros.boxes import transform_points
from msgrid_ros.detector import FAR_ORIGIN_M
from msgrid_ros.objects import Objects
from msgrid_ros.prelabels.hindsight import Hindsight
from msgrid_ros.prelabels.linking import Sighting
from msgrid_ros.prelabels.picking import Picker
from msgrid_ros.tracking.steps import MAX_GAP_S, MIN_STEP_S

if TYPE_CHECKING:
    from msgrid_ros.pipeline import Answer

WEAK = 0.2
"""The detector should give boxes down to this share of their class's threshold."""
CREEP_M_S = 0.1
"""Standing counts as this speed, so that the scans of a fixed sensor are spread over time."""
_THINNING = 5
"""One in so many of each scan's occupied points waits on the disk, to weigh the tracks with."""


class _Scan(NamedTuple):
    name: str
    stretch: int
    row: int
    """In its stretch."""
    sensor: np.ndarray


class Collector:
    """Holds every scan's boxes in memory. Points wait in the folder `spool`."""

    def __init__(self, wanted: int, min_score: Mapping[str, float], spool: Path) -> None:
        self._min_score, self._picker = min_score, Picker(wanted, spool)
        self._samples = spool / "occupied"
        self._stretches: list[list[Sighting]] = []
        """A new one begins wherever the time or the motion is not known."""
        self._scans: list[_Scan] = []
        self._seconds, self.distance_m = 0.0, 0.0

    def add(self, name: str, points: np.ndarray, time: float, answer: "Answer") -> None:
        sensor = np.array(answer.detections.mounting.sensor, float)
        occupied = self._store(points[answer.detections.occupied][::_THINNING, :3], sensor)
        sighting = Sighting(answer.detections[:], time, answer.pose, occupied)
        before = self._stretches[-1][-1] if self._stretches else None
        seconds = time - before.time if before else 0.0
        if before and MIN_STEP_S <= seconds <= MAX_GAP_S and _motion_is_known(answer):
            shift = (answer.pose @ [*sensor, 1]) - (before.pose @ [*self._scans[-1].sensor, 1])
            self.distance_m += float(np.linalg.norm(shift))
        else:
            self._stretches.append([])
        self._seconds += min(max(seconds, MIN_STEP_S), MAX_GAP_S) if before else 0.0
        self._picker.offer(len(self._scans), self.distance_m + CREEP_M_S * self._seconds, points)
        self._scans.append(_Scan(name, len(self._stretches) - 1, len(self._stretches[-1]), sensor))
        self._stretches[-1].append(sighting)

    def _store(self, points: np.ndarray, sensor: np.ndarray) -> Callable[[], np.ndarray]:
        """Near the sensor, float16 is exact enough. Returns the function that reads them back."""
        with self._samples.open("ab") as file:
            read = partial(np.fromfile, self._samples, np.float16, points.size, offset=file.tell())
            file.write((points - sensor).astype(np.float16).tobytes())
        return lambda: read().reshape(-1, 3) + sensor

    def scans(self) -> Iterator[tuple[str, np.ndarray, Objects]]:
        """Each picked scan's name, finite points and pre-labels, in order. Call it once."""
        first_id = 1
        for stretch, numbers in groupby(self._picker.picked(), lambda n: self._scans[n].stretch):
            hindsight = Hindsight(self._stretches[stretch], self._min_score, first_id)
            first_id += len(hindsight.tracks)
            for number in numbers:
                scan, points = self._scans[number], self._picker.take(number)
                points = points[np.isfinite(points[:, :3]).all(axis=1)]
                objects = hindsight.objects(scan.row, points)
                if np.abs(scan.sensor).max() > FAR_ORIGIN_M:  # the tools' float32 cannot hold UTM
                    shift = np.eye(4)
                    shift[:3, 3] = -scan.sensor
                    points, objects = transform_points(points, shift), objects.transformed(shift)
                yield scan.name, points.astype(np.float32), objects


def _motion_is_known(answer: "Answer") -> bool:
    velocities = answer.tracks.velocities
    return velocities is not None and (not len(velocities) or bool(np.isfinite(velocities).any()))
