"""Pasting objects into a scene so that the sensor could have seen them there.

An object turns about the sensor, which keeps its viewing angle, and is set on free road. It then
hides what is behind it and is hidden by what is in front.
"""

from collections.abc import Sequence

import numpy as np
import torch

from msgrid_ros import ops
from msgrid_ros.boxes import rotations
from msgrid_ros.classes import object_class
from msgrid_training.data.backdrops import Backdrop, Sweep
from msgrid_training.data.bank import BACKGROUND, Bank
from msgrid_training.data.settings import PasteSettings

LARGE_M = 5.5
"""A longer vehicle is a large one."""
SHORT_M, SHORT_RANGE_M = 1.45, 28.0
"""A shorter person is a child or seated, and farther away than this looks like any bollard."""
_SHORT_SHARE = 4
"""Labels hold few such people, so each is pasted this many times as often as an adult."""
_TRIES = 4
"""Places drawn for each object that is wanted."""
_RANGE_M = (1.2, 75.0)
_CLEARANCE_M = 0.8
_BESIDE_M = 10.0
"""Nearer than this, an object may stand beside the labelled view too, where there is room."""
_GROUP_TURN_RAD = 0.15
_GROUP_CORE = 0.85
"""Only this share of a grouped object's sides needs room, since the labels of neighbours touch."""
_CELL_M, _HALF_CELLS = 0.3, 300
_FOOTPRINT = np.stack(
    np.meshgrid(np.linspace(-0.5, 0.5, 9), np.linspace(-0.5, 0.5, 4)), -1
).reshape(-1, 2)
_RAY_RAD = np.radians((0.25, 0.5))
"""The azimuth and elevation that one cell of the depth buffer spans."""
_ELEVATIONS = 361
_HIDDEN_BEHIND_M = 0.8
_MIN_VISIBLE_SHARE, _CLEAR_SHARE = 0.25, 0.6
_NO_BOXES = np.empty((0, 9))


class Paster:
    def __init__(self, bank: Bank, classes: Sequence[str], settings: PasteSettings) -> None:
        self.bank, self.settings, count = bank, settings, len(classes)
        wanted = [*settings.objects, *settings.objects[-1:] * count][:count]
        self.wanted = np.array([*wanted, settings.clutter])  # so BACKGROUND indexes the last
        on_foot = [object_class(name).group == "pedestrian" for name in classes]
        self.people = np.append(on_foot, False)[bank.labels]
        usable = bank.counts >= settings.min_points
        copies = usable * np.where(self.people & (bank.boxes[:, 5] < SHORT_M), _SHORT_SHARE, 1)
        rows = np.arange(len(copies)).repeat(copies)
        pools = [rows[bank.labels[rows] == n] for n in (*range(count), BACKGROUND)]
        self.pools = [(p, int(n)) for p, n in zip(pools, self.wanted, strict=True) if len(p)]
        (self.grouped,) = np.where(usable & (bank.frames >= 0))
        self.group_frames = bank.frames[self.grouped]
        _, kinds, sizes = np.unique(
            bank.labels[self.grouped], return_inverse=True, return_counts=True
        )
        self.group_chances = (sizes**-0.5 / (sizes**0.5).sum())[kinds]

    def __call__(
        self, backdrop: Backdrop, rng: np.random.Generator, reserved: np.ndarray = _NO_BOXES
    ) -> Sweep:
        """Nothing is pasted onto the `reserved` boxes."""
        if not self.pools:
            return backdrop.sweep
        objects = np.concatenate([rng.choice(pool, n * _TRIES) for pool, n in self.pools])
        # Large vehicles choose first, or they would never find room.
        large = (self.bank.boxes[objects, 3] > LARGE_M) & (self.bank.labels[objects] != BACKGROUND)
        objects = objects[np.argsort(rng.random(len(objects)) - large)]
        groups, turns = self._draw_groups(rng)
        objects = np.concatenate([groups, objects])
        boxes, thinning = self._draw_places(backdrop, objects, turns, rng)
        chosen = self._choose(backdrop, objects, boxes, len(groups), reserved)
        objects, boxes = objects[chosen], boxes[chosen]
        points, beams, owners = self._rescan(objects, boxes, thinning[chosen], rng)
        pasted = Sweep(points, beams, boxes, objects, self.bank.hidden[objects])
        return self._occlude(backdrop.sweep, pasted, owners)

    def _draw_groups(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The objects of a few frames, and for each the angle by which its whole frame turns."""
        if not len(self.grouped):
            return self.grouped, np.empty(0)
        frames = rng.choice(self.group_frames, self.settings.groups, p=self.group_chances)
        groups, rows = np.where(frames[:, None] == self.group_frames)
        return self.grouped[rows], rng.normal(0, _GROUP_TURN_RAD, len(frames))[groups]

    def _draw_places(
        self, backdrop: Backdrop, objects: np.ndarray, turns: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The objects' new boxes, and how many times sparser each must become.

        The first of them only make the given turns about the sensor.
        """
        settings, n, boxes = self.settings, len(objects), self.bank.boxes[objects]
        old_ranges = np.hypot(boxes[:, 0], boxes[:, 1]).clip(min=0.1)
        old_bearings, alone = np.arctan2(boxes[:, 1], boxes[:, 0]), np.arange(n) >= len(turns)
        move = rng.random(n)
        farther = alone & (move < settings.farther)
        factors = np.select(
            [~alone, farther, move > 1 - settings.nearer],
            [1.0, rng.uniform(1.1, 2.0, n), rng.uniform(0.2, 0.9, n)],
            rng.uniform(0.92, 1.08, n),
        )
        ranges = (old_ranges * factors).clip(*_RANGE_M)
        bearings = rng.uniform(-backdrop.half_view, backdrop.half_view, n)
        bearings = backdrop.ahead + bearings * np.where(ranges < _BESIDE_M, 2, 1)
        bearings[~alone] = old_bearings[~alone] + turns
        clutter = self.bank.labels[objects, None] == BACKGROUND
        boxes[:, 3:6] *= 1 + rng.uniform(-1, 1, (n, 3)) * np.where(clutter, 0.3, settings.stretch)
        adults = self.people[objects] & alone & (boxes[:, 5] > SHORT_M) & (ranges < SHORT_RANGE_M)
        scales = child_scales(adults, settings.children, rng)
        boxes[:, 3:6] *= scales
        boxes[:, 8] += bearings - old_bearings
        boxes[:, 8] += np.radians(rng.uniform(-settings.turn_deg, settings.turn_deg, n)) * alone
        boxes[:, 6:8] = 0
        boxes[:, 0], boxes[:, 1] = ranges * np.cos(bearings), ranges * np.sin(bearings)
        backdrop.stand(boxes, rng)
        return boxes, np.where(farther, ranges / old_ranges, 1).clip(min=1) / scales[:, 2]

    def _choose(
        self,
        backdrop: Backdrop,
        objects: np.ndarray,
        boxes: np.ndarray,
        grouped: int,
        reserved: np.ndarray,
    ) -> np.ndarray:
        """The free places: all of the `grouped` first ones, and others up to a class's number."""
        cores = boxes.copy()
        cores[:grouped, 3:5] *= _GROUP_CORE
        # Background from a data set that does not label buses may hold one.
        allowed = (self.bank.labelled[objects] >= backdrop.labelled).all(axis=1)
        kept = free_places(backdrop, cores, allowed, np.vstack([backdrop.sweep.boxes, reserved]))
        labels = self.bank.labels[objects[kept]]
        wanted = np.tril(labels[:, None] == labels).sum(axis=1) <= self.wanted[labels]
        return kept[wanted | (kept < grouped)]

    def _rescan(
        self, objects: np.ndarray, boxes: np.ndarray, thinning: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The objects' points in their new boxes, with their beams and owners."""
        bank = self.bank
        rows, owners = bank.rows(objects)
        points, old_beams = bank.read(objects)
        step, phase = thinning[owners], rng.random(len(objects))[owners]
        beams = (old_beams / step + phase, rows / step + phase)
        kept = (beams[0] % 1 < 1 / step) & (beams[1] % 1 < 1 / step)
        points, owners = points[kept], owners[kept]
        stretch = boxes[:, 3:6] / bank.boxes[objects, 3:6]
        matrices = (rotations(boxes) * stretch[:, None]).astype(np.float32)
        points[:, :3] = np.einsum("nij,nj->ni", matrices[owners], points[:, :3]) + boxes[owners, :3]
        # Close up, a sensor's beams miss a truck's top and a person's legs.
        lowest, highest = np.tan(np.radians((rng.uniform(-40, -16), 3 + rng.exponential(4))))
        rises = points[:, 2] / np.hypot(points[:, 0], points[:, 1])
        swept = (rises > lowest) & (rises < highest)
        return points[swept], np.floor(beams[0][kept][swept]).astype(np.int16), owners[swept]

    def _occlude(self, real: Sweep, pasted: Sweep, owners: np.ndarray) -> Sweep:
        """Join the two. Pasted objects that would be mostly hidden are left out."""
        points = np.concatenate([real.points, pasted.points])
        owners = np.concatenate([np.full(len(real.points), -1), owners]) + 1
        rays, depths = _rays(points)
        totals = np.bincount(owners, minlength=len(pasted.boxes) + 1)
        seen = np.bincount(owners, _visible(rays, depths, owners), len(totals))
        stays = seen >= np.maximum(totals * _MIN_VISIBLE_SHARE, self.settings.min_points)
        stays[0] = True
        (rows,) = np.where(stays[owners])
        rows = rows[_visible(rays[rows], depths[rows], owners[rows])]
        hidden = pasted.hidden | (seen < totals * _CLEAR_SHARE)[1:]
        return Sweep(
            points.take(rows, axis=0),
            np.concatenate([real.beams, pasted.beams])[rows],
            np.concatenate([real.boxes, pasted.boxes[stays[1:]]]),
            np.concatenate([real.objects, pasted.objects[stays[1:]]]),
            np.concatenate([real.hidden, hidden[stays[1:]]]),
        )


def child_scales(adults: np.ndarray, chance: float, rng: np.random.Generator) -> np.ndarray:
    """(n, 3) factors for the sizes, which by chance make children of the (n,) marked adults."""
    shrunk = adults & (rng.random(len(adults)) < chance)
    scales = np.where(shrunk, rng.uniform(0.55, 0.85, len(adults)), 1)
    return scales[:, None] ** (0.8, 0.8, 1)


def free_places(
    backdrop: Backdrop, boxes: np.ndarray, allowed: np.ndarray, taken: np.ndarray
) -> np.ndarray:
    """The allowed rows that are clear of the scene, the sensor, `taken` boxes and earlier rows."""
    occupied = np.zeros((2 * _HALF_CELLS, 2 * _HALF_CELLS), bool)
    occupied[_cells(backdrop.obstacles.astype(np.float32))] = True
    outlines = (_FOOTPRINT * boxes[:, None, 3:5]) @ rotations(boxes)[:, :2, :2].swapaxes(1, 2)
    free = allowed & ~occupied[_cells(outlines + boxes[:, None, :2])].any(axis=1)
    free &= np.hypot(*(outlines + boxes[:, None, :2]).T).min(axis=0) > _CLEARANCE_M

    both = torch.from_numpy(np.concatenate([taken, boxes]).astype(np.float32))[None]
    there, new = both[:, : len(taken)], both[:, len(taken) :]
    free &= ~(ops.footprint_overlap(new, there)[0].numpy() > 0).any(axis=1)
    (kept,) = ops.suppress(new, torch.from_numpy(free)[None], 1e-4, len(boxes)).numpy()
    return kept[kept >= 0]


def _cells(xy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    cells = (xy / _CELL_M + _HALF_CELLS).astype(np.int32).clip(0, 2 * _HALF_CELLS - 1)
    return cells[..., 0], cells[..., 1]


def _rays(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's cell in the depth buffer, and its horizontal range."""
    x, y, z = points[:, :3].T.copy()
    ranges = np.sqrt(x * x + y * y)
    columns = ((np.arctan2(y, x) + np.pi) / float(_RAY_RAD[0])).astype(np.int32)
    rows = ((np.arctan2(z, ranges) + np.pi / 2) / float(_RAY_RAD[1])).astype(np.int32)
    return columns * _ELEVATIONS + rows, ranges


def _visible(rays: np.ndarray, depths: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Which points have nothing of another owner well in front of them."""
    nearest = np.full(rays.max(initial=0) + 1, np.inf, np.float32)
    np.minimum.at(nearest, rays, depths)
    nearest = nearest[rays]
    front = np.zeros(rays.max(initial=0) + 1, np.int16)
    front[rays[depths == nearest]] = owners[depths == nearest]
    return (front[rays] == owners) | (depths < nearest + _HIDDEN_BEHIND_M)
