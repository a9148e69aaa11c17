"""Points in, detections out."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import numpy.typing as npt

from msgrid_ros import checks
from msgrid_ros.boxes import transform_boxes, transform_points
from msgrid_ros.classes import UNKNOWN
from msgrid_ros.detections import Detections
from msgrid_ros.model.network import Network
from msgrid_ros.model.settings import ModelSettings
from msgrid_ros.model.weights import DEFAULT_WEIGHTS, load
from msgrid_ros.objects import Objects
from msgrid_ros.obstacles import LOWEST_M, Memories, Surroundings
from msgrid_ros.road.ground import Ground, survey_view
from msgrid_ros.road.levelling import Leveller
from msgrid_ros.road.unit import UnitCheck
from msgrid_ros.road.view import View
from msgrid_ros.runtime.choice import create_runner, require_numpy_bridge
from msgrid_ros.runtime.first_start import compile_ahead
from msgrid_ros.runtime.load import spare_cores_only

DEFAULT_MIN_SCORE = 0.5
"""For weights that name no thresholds of their own."""
SURE_SCORE = 0.85
"""Boxes with this score fit closely, as few do in an upturned cloud. They show which way is up."""
SHORT_M = 7.0
"""Longer ones do not. The walls of a corridor look like a bus either way up."""
_RAINY_RAYS = 50
"""One in so many ends early in the scan that warms up, since rain has kernels of its own."""
FAR_ORIGIN_M = 100.0
"""Answers are float64 if the sensor is this far from the origin, as in a map or in UTM."""


class Detector:
    """Finds objects in LiDAR clouds. It remembers the mounting, so use one for each sensor.

    Args:
        weights: A weights file or a network; by default the shipped weights.
        device: "auto" (a GPU if one works), "cpu", "cuda" or "cuda:N".
        engine: "auto", "numba", "triton", "spconv" or "plain".
        min_score: One threshold, or one for each class by name; by default the weights' own.
        up: The up direction in the cloud's frame, if it should not be estimated.
        height: Metres from the ground up to the origin of the cloud's frame, if that is known.
        ego_box: The carrying vehicle, whose points are ignored: lowest x, y, z, highest x, y, z.
        ego_box_frame: The frame of `ego_box`: "" for the cloud's own, or "base_link".
        clearance: Metres above the road up to which things are in the way. By default it is 2,
            or just over the sensor of a higher vehicle.
    """

    def __init__(
        self,
        weights: str | Path | Network | None = None,
        device: str = "auto",
        engine: str = "auto",
        min_score: checks.MinScore = None,
        *,
        up: Sequence[float] | None = None,
        height: float | None = None,
        ego_box: Sequence[float] | None = None,
        ego_box_frame: str = "",
        clearance: float | None = None,
    ) -> None:
        self.clearance = None if clearance is None else checks.clearance(clearance, LOWEST_M)
        self._memories = Memories()
        self._unit = UnitCheck(known=height is not None)
        self._leveller = Leveller(up, height, ego_box, ego_box_frame)
        require_numpy_bridge()
        compile_ahead()
        if not isinstance(weights, Network):
            weights = load(weights or DEFAULT_WEIGHTS).network
        self.settings = weights.settings
        self.classes = self.settings.classes
        self.min_score = min_score
        self._runner = create_runner(weights, device, engine)

    @spare_cores_only()
    def __call__(
        self,
        points: npt.ArrayLike,
        *,
        to_base: npt.ArrayLike | None = None,
        sensors: npt.ArrayLike | None = None,
    ) -> Detections:
        """Detect in (N, 3) x, y, z or (N, 4) x, y, z, intensity, in metres.

        Args:
            to_base: The 4 × 4 transform from the cloud's frame to base_link, if it is known.
            sensors: The (S, 3) positions of the sensors in the cloud's frame, if they are known.
        """
        thresholds = self._thresholds
        view = self._leveller(points, to_base, sensors, self._count_objects)
        ground, least = observe(view, self.settings), np.minimum(thresholds, SURE_SCORE)
        around = Surroundings(ground, self.clearance, self._memories)
        boxes, scores, labels, generated = self._runner(around.network_input(), least)
        self._unit.check(view, boxes[scores >= SURE_SCORE], self._sure_boxes)

        kept = (scores > 0) & (scores >= thresholds[labels])
        generated = generated[kept].reshape(-1, 4)
        generated = generated.compress(generated[:, 3] > 0.5, axis=0)  # faster than a mask
        unnamed, occupied = around.obstacles(boxes[kept])
        to_cloud = ground.mounting.to_cloud
        if np.abs(to_cloud).max() > FAR_ORIGIN_M:
            boxes, unnamed, generated = (a.astype(float) for a in (boxes, unnamed, generated))
        unnamed = transform_boxes(unnamed, to_cloud)
        return Detections(
            boxes=transform_boxes(boxes[kept], to_cloud),
            scores=scores[kept],
            labels=np.array(self.classes)[labels[kept]],
            obstacles=Objects(unnamed, np.full(len(unnamed), UNKNOWN), np.ones(len(unnamed))),
            occupied=occupied,
            road=ground.road,
            surface_points=transform_points(generated[:, :3], to_cloud),
            mounting=ground.mounting,
            usable_points=ground.usable,
        )

    def _count_objects(self, view: View) -> float:
        """How many objects the network is sure of, if the cloud is levelled as in this view."""
        return int(np.count_nonzero(self._sure_boxes(view)[:, 3] < SHORT_M))

    def _sure_boxes(self, view: View) -> np.ndarray:
        around = Surroundings(observe(view, self.settings), self.clearance)
        boxes, scores, *_ = self._runner(around.network_input(), SURE_SCORE)
        return boxes[scores >= SURE_SCORE]

    def warm_up(self) -> None:
        """Compile or load every kernel now, so that the first cloud is as fast as the rest."""
        from msgrid_ros.synthetic import street_scan

        points = street_scan().points
        drops = points[::_RAINY_RAYS, :3]
        drops *= np.random.default_rng(0).random((len(drops), 1))
        for kind in (np.float64, np.float32):
            view = Leveller()(points[:, :3].astype(kind))
        ground = observe(view, self.settings)
        around = Surroundings(ground, self.clearance)
        around.network_input()
        around.obstacles(np.empty((0, 9)))
        self._runner.warm_up(ground.points)  # last, since `compile_ahead` begins with it

    @property
    def device(self) -> str:
        return str(self._runner.device)

    @property
    def engine(self) -> str:
        """The engine that really runs."""
        return self._runner.engine

    @property
    def engine_warning(self) -> str:
        """Why `auto` did not take the fastest device and engine of this machine. Else empty."""
        return self._runner.warning

    @property
    def min_score(self) -> Mapping[str, float]:
        """Each class's threshold. Classes left out when it is set return to their defaults."""
        return dict(zip(self.classes, self._thresholds.tolist(), strict=True))

    @min_score.setter
    def min_score(self, value: checks.MinScore) -> None:
        defaults = self.settings.min_scores or (DEFAULT_MIN_SCORE,) * len(self.classes)
        self._thresholds = checks.thresholds(value, dict(zip(self.classes, defaults, strict=True)))


def observe(view: View, settings: ModelSettings) -> Ground:
    """Find the road of a levelled cloud. The result's `points` are the network's input."""
    if settings.road_segmentation:
        return survey_view(view, settings.band_m)
    ground = survey_view(view, (-np.inf, np.inf))
    low, high = settings.band_m
    in_band = (ground.points[:, 2] >= low) & (ground.points[:, 2] <= high)
    flat = ground.points[in_band]
    flat[:, 3], flat[:, 4:6] = flat[:, 2], 0
    return ground._replace(points=flat, indices=ground.indices[in_band])
