"""An endless, repeatable series of training scenes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import chain
from pathlib import Path

import numpy as np

from msgrid_ros.boxes import transform_boxes, transform_points
from msgrid_ros.classes import nearest_class
from msgrid_ros.detections import Mounting
from msgrid_ros.detector import Detector, observe
from msgrid_ros.errors import MsgridError
from msgrid_ros.io.kitti_layout import LabelledScan
from msgrid_ros.model.settings import ModelSettings
from msgrid_ros.road.levelling import Leveller, upright_view
from msgrid_ros.road.view import View
from msgrid_training.data import sensors
from msgrid_training.data.backdrops import (
    LIKELY,
    Backdrop,
    Sweep,
    read_backdrop,
    read_points,
    read_sides,
)
from msgrid_training.data.bank import (
    BACKGROUND,
    Bank,
    Cutout,
    cut_clutter,
    cut_lookalikes,
    cut_objects,
)
from msgrid_training.data.batch import Scene
from msgrid_training.data.cast import cast_objects
from msgrid_training.data.paste import Paster
from msgrid_training.data.rescan import raise_walls, rescan
from msgrid_training.data.settings import DataSettings, StageSettings
from msgrid_training.data.shelf import Shelf
from msgrid_training.data.stage import Outlook, Stage
from msgrid_training.datasets import DataSet, describe
from msgrid_training.perturb import Hinge, beam_numbers, bend, mounting

_HINGE_RANGE_M = (6.0, 35.0)
_OBJECT_STEP_BACK_RAD = 1e-3
_LOSS, _NOISE_M = 0.3, 0.02
"""Of the roughest sensor."""
_FEW_BEAMS = 16
"""A sensor with no more than these is not thinned further."""
_TILT_ERROR_RAD, _HEIGHT_ERROR_M = 0.006, 0.03
_STEP_DEG = 0.18
"""Between the firings of the sensor that recorded a backdrop, as far as props are concerned."""


class Scenes:
    """`scenes[i]`, for any i ≥ 0, depends on nothing but the frames, the settings, the seed and i.

    Frames that have only a `velodyne_objects` file give their objects and no scene.
    """

    def __init__(
        self,
        frames: Sequence[LabelledScan],
        model: ModelSettings,
        settings: DataSettings,
        seed: int,
    ) -> None:
        self.frames, self.model, self.settings, self.seed = frames, model, settings, seed
        if not any(frame.scan.exists() for frame in frames):
            raise MsgridError(f"no frame has a scan; the first would be {frames[0].scan}")
        datasets = describe(frames)
        found = {
            str(n)
            for f, dataset in zip(frames, datasets, strict=True)
            for n in dataset.rename(f.labels)
        }
        if all(self._number(label) == BACKGROUND for label in found):
            raise MsgridError(
                f"no label is one of the classes {model.classes}; there are {sorted(found)}"
            )
        self.real: Shelf[Backdrop] = Shelf()
        self._origins: list[tuple[Path | None, str, bool]] = []
        """For each backdrop: its folder and drive, and whether it is an unlabelled side."""
        numbers = {name.lower(): number for number, name in enumerate(model.classes)}
        cast = cast_objects(settings.paste.cast if settings.paste else 0, numbers)
        self.bank = Bank(chain(self._read(datasets), cast), model.classes)
        self.chances = self._chances()
        self.paste = settings.paste and Paster(self.bank, model.classes, settings.paste)
        drives = [frame.drive for frame in frames]
        self.stage = settings.stage and Stage(self.bank, model.classes, drives, settings.stage)

    @property
    def epoch(self) -> int:
        """How many scenes make an epoch."""
        return len(self.real)

    def __getitem__(self, index: int) -> Scene:
        rng = np.random.default_rng([self.seed, index])
        backdrop = self.real[rng.choice(len(self.real), p=self.chances)]
        stage = self.stage if self.stage and rng.random() < self.stage.settings.share else None
        if stage:
            scene, backdrop = self._staged(stage, backdrop, rng)
        else:
            sweep = self.paste(backdrop, rng) if self.paste else backdrop.sweep
            step = self._beam_step(backdrop, rng)
            scene = self._scene(self._sense(sweep, step, rng), sweep, backdrop)
        if rng.random() < self.settings.slope:
            points, boxes = bend(scene.points, scene.boxes, self._hinge(backdrop, rng))
            scene = scene._replace(points=points, boxes=boxes)
        known = scene.labels != BACKGROUND
        boxes, labels, shapes, hidden = (part[known] for part in scene[1:-1])
        scene = scene._replace(boxes=boxes, labels=labels, shapes=shapes, hidden=hidden)
        scene = self._move(scene, rng)
        # Props may hide all the road, so a staged scene is told its mounting.
        view = _told(scene.points, backdrop, rng) if self.stage else upright_view(scene.points)
        ground = observe(view, self.model)
        boxes = transform_boxes(scene.boxes, ground.mounting.levelling)
        return scene._replace(points=ground.points, boxes=boxes)

    def _scene(self, points: np.ndarray, sweep: Sweep, backdrop: Backdrop) -> Scene:
        labels, shapes = self.bank.labels[sweep.objects], self.bank.shapes(sweep.objects)
        return Scene(points, sweep.boxes, labels, shapes, sweep.hidden, backdrop.labelled)

    def _staged(
        self, stage: Stage, backdrop: Backdrop, rng: np.random.Generator
    ) -> tuple[Scene, Backdrop]:
        """A scene with props, perhaps through another sensor, and the backdrop as that sees it."""
        dense = len(backdrop.elevations) > 2 * _FEW_BEAMS
        foreign = dense and rng.random() < stage.settings.other_sensor
        height = sensors.draw_height(rng) if foreign else backdrop.sensor_height
        narrow = dense and rng.random() < stage.settings.narrow
        outlook = Outlook(foreign or not dense, height > sensors.POLE_M, narrow)
        placed, view = stage(backdrop, outlook, rng), outlook.view(backdrop)
        # Pasted objects keep the beams that they were recorded with, so a sparse scan gets none.
        sweep = self.paste(backdrop, rng, placed.boxes) if self.paste and dense else backdrop.sweep
        if foreign:
            points, pattern = sweep.points[:, :3], sensors.draw_pattern(view, height, rng)
            points = np.concatenate([points, raise_walls(points, sweep.boxes, backdrop, rng)])
        else:
            step = self._beam_step(backdrop, rng)
            points = self._sense(sweep, step, rng)[:, :3]
            pattern = sensors.spinning(view, _STEP_DEG, backdrop.elevations[::-step])

        lift = np.zeros(9, np.float32)
        lift[2] = height - backdrop.sensor_height
        backdrop = backdrop._replace(sensor_height=height)
        placed = placed._replace(boxes=placed.boxes - lift)
        points, seen, hidden = rescan(points - lift[:3], placed, backdrop, pattern, foreign, rng)
        scene = self._scene(_spoil(points, stage.settings, rng), sweep, backdrop)
        shapes = np.reshape([prop.shape for prop in placed.props], (-1, *scene.shapes.shape[1:]))
        return scene._replace(
            boxes=np.concatenate([scene.boxes - lift, placed.boxes[seen]]),
            labels=np.concatenate([scene.labels, placed.labels[seen]]),
            shapes=np.concatenate([scene.shapes, shapes[seen]]),
            hidden=np.concatenate([scene.hidden, hidden[seen]]),
        ), backdrop

    def _beam_step(self, backdrop: Backdrop, rng: np.random.Generator) -> int:
        """One beam in so many is kept."""
        draw, settings = rng.random(), self.settings
        if not backdrop.sweep.beams.size or np.ptp(backdrop.sweep.beams) < _FEW_BEAMS:
            return 1
        return 2 if draw < settings.half_beams else 4 if draw > 1 - settings.quarter_beams else 1

    def _sense(self, sweep: Sweep, step: int, rng: np.random.Generator) -> np.ndarray:
        """The points, as some poorer sensor might have returned them."""
        settings = self.settings
        kept = sweep.beams % step == rng.integers(step)
        roughness = rng.random() * (rng.random() < settings.rough)
        if not roughness:
            return sweep.points.compress(kept, axis=0)
        points = sweep.points.compress(kept & (rng.random(len(kept)) > _LOSS * roughness), axis=0)
        noise = rng.standard_normal((len(points), 3), np.float32)
        points[:, :3] += noise * np.float32(_NOISE_M * roughness)
        return points

    def _hinge(self, backdrop: Backdrop, rng: np.random.Generator) -> Hinge:
        """A bend in the road: ahead it is a change of grade, and to the side a bank."""
        bearing = rng.uniform(-1.4, 1.4) * backdrop.half_view
        angle = np.radians(rng.uniform(-self.settings.slope_deg, self.settings.slope_deg))
        distance = rng.uniform(*_HINGE_RANGE_M) * max(abs(np.cos(bearing)), 0.4)
        hinge = Hinge(distance, angle, backdrop.ahead + bearing)
        return hinge._replace(ground_z=float(backdrop.road_z(hinge.pivot[None, :2])[0]))

    def _move(self, scene: Scene, rng: np.random.Generator) -> Scene:
        """Mirror, scale, turn and shift the whole scene."""
        settings = self.settings
        side = -1 if rng.random() < settings.mirror else 1
        scale = 1 + rng.uniform(-settings.scale, settings.scale)
        motion = mounting(
            yaw=np.radians(rng.uniform(-settings.rotation_deg, settings.rotation_deg))
        )
        motion[:2, 3] = rng.normal(0, settings.shift_m, 2)
        boxes = scene.boxes * (*np.multiply(scale, (1, side, 1, 1, 1, 1)), side, 1, side)
        matrix = motion @ np.diag([scale, side * scale, scale, 1])
        return scene._replace(
            points=transform_points(scene.points, matrix),
            boxes=transform_boxes(boxes, motion),
            shapes=scene.shapes * np.array([1, side, 1], np.float16),
        )

    def _number(self, label: str) -> int:
        """The class that a label trains."""
        classes, aliases = [name.lower() for name in self.model.classes], self.settings.aliases
        name = nearest_class(label, classes) if aliases is None else dict(aliases).get(label)
        return next((classes.index(own) for own in (label, name) if own in classes), BACKGROUND)

    def _labelled(self, dataset: DataSet) -> np.ndarray:
        """Labelled buses may train the class truck, but say nothing of where trucks are not."""
        names = {*dataset.labels, *dataset.classes, *dataset.also_boxed}
        names |= {name for label, name in self.settings.aliases or () if label in names}
        return np.array([name.lower() in names for name in self.model.classes])

    def _read(self, datasets: Sequence[DataSet]) -> Iterator[Cutout]:
        """Shelve each frame's backdrops, and give its objects and clutter for the bank."""
        rng, count = np.random.default_rng(0), 0
        finder = cache(partial(Detector, device="cpu", min_score=LIKELY))
        for number, (frame, dataset) in enumerate(zip(self.frames, datasets, strict=True)):
            unsure, labelled = np.isin(frame.labels, self.settings.unsure), self._labelled(dataset)
            if frame.scan.exists():
                backdrops = [read_backdrop(frame, dataset, labelled, count, frame.boxes[unsure])]
                sweep = backdrops[0].sweep
                objects = list(cut_objects(sweep.points, sweep.beams, sweep.boxes))
                if self.settings.surroundings:
                    backdrops += read_sides(frame, dataset, labelled, finder)
            else:
                backdrops, objects = [], _cut_lone_objects(frame)
            for side, backdrop in enumerate(backdrops):
                self.real.append(backdrop)
                self._origins.append((frame.folder, frame.drive, side > 0))
            clutter = [cut for backdrop in backdrops for cut in cut_clutter(backdrop, rng)]
            if self.settings.stage and self.settings.stage.furniture:
                clutter += [cut for each in backdrops for cut in cut_lookalikes(each, rng)]
            labels = map(self._number, dataset.rename(frame.labels))
            for cut, label, hidden, out in zip(
                objects, labels, dataset.hidden(frame), unsure, strict=True
            ):
                kept = slice(0 if out else None)
                yield Cutout(cut.points[kept], cut.beams[kept], cut.box, label, hidden, number)
            yield from clutter
            count += len(objects) + len(clutter)

    def _chances(self) -> np.ndarray:
        """Of each backdrop. A drive's frames are alike, so a long drive counts for less."""
        lengths, shares = Counter(self._origins), self.settings.shares
        weights = np.array([lengths[each] ** -0.5 if each[1] else 1.0 for each in self._origins])
        folders = list(dict.fromkeys(folder for folder, *_ in self._origins))
        if shares:
            if len(shares) != len(folders):
                raise MsgridError(
                    f"setting data.shares must have one number for each of the {len(folders)} "
                    "folders that hold scans"
                )
            numbers = np.array([folders.index(folder) for folder, *_ in self._origins])
            weights *= (shares / np.bincount(numbers, weights))[numbers]
        return weights / weights.sum()


def _told(points: np.ndarray, backdrop: Backdrop, rng: np.random.Generator) -> View:
    """The view on the backdrop's mounting, with errors like those of a measured one."""
    x, y = rng.normal(0, _TILT_ERROR_RAD, 2)
    height = backdrop.sensor_height + rng.normal(0, _HEIGHT_ERROR_M)
    view = Leveller().assume(points, Mounting((x, y, np.sqrt(1 - x * x - y * y)), height))
    return view._replace(slope=(0.0, 0.0))  # without one, no road would be fitted


def _spoil(points: np.ndarray, settings: StageSettings, rng: np.random.Generator) -> np.ndarray:
    """Noise, double outlines, rain and downsampling, each by chance."""
    if rng.random() < settings.noisy:
        points = sensors.add_range_noise(points, rng.uniform(0.03, 0.12), rng)
    if rng.random() < settings.ghost:
        points = sensors.add_ghost(points, rng.uniform(0.1, 1.2), rng)
    if rng.random() < settings.rain:
        points = sensors.add_rain(points, rng.uniform(0.003, 0.03), rng)
    if rng.random() < settings.downsampled:
        points = sensors.downsample(points, rng.uniform(0.1, 0.35))
    return points


def _cut_lone_objects(frame: LabelledScan) -> list[Cutout]:
    """From a file that holds the points inside the boxes alone, in the order of their beams."""
    points = read_points(frame)
    return [
        cut._replace(beams=beam_numbers(points[cut.beams], _OBJECT_STEP_BACK_RAD))
        for cut in cut_objects(points, np.arange(len(points)), frame.boxes)
    ]
