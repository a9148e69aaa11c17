"""Choosing props for a scene, and their sizes and places."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from msgrid_ros.boxes import contains, rotations
from msgrid_ros.classes import object_class
from msgrid_ros.synthetic.varied import LARGE_SCENERY, OBJECTS, SMALL_SCENERY, Maker
from msgrid_training.data.backdrops import Backdrop
from msgrid_training.data.bank import BACKGROUND, Bank
from msgrid_training.data.paste import LARGE_M, SHORT_M, SHORT_RANGE_M, child_scales, free_places
from msgrid_training.data.props import Prop, built_prop, clutter_props, real_props
from msgrid_training.data.settings import StageSettings

_BESIDE_RAD = np.radians(65)
"""Props also stand this far to each side of the labelled view, where there is room."""
_TRIES = 3
_GAPS_M = np.array([(0.7, 6.0), (6.0, SHORT_RANGE_M), (SHORT_RANGE_M, 55.0), (55.0, 118.0)])
"""Bands of the distance from the sensor to a prop's nearest side."""
_GAP_CHANCES = {"large": (0.17, 0.43, 0.3, 0.1), "car": (0.06, 0.36, 0.42, 0.16)}
_SMALL_GAP_CHANCES = (0.13, 0.5, 0.32, 0.05)
_IN_VIEW = 0.45
_ENOUGH_REAL = 40
"""A class with fewer real props uses them less often, or the network would learn them by heart."""
_COMPANY, _COMPANY_M = 0.35, 1.3
"""The chance that a person or small piece of scenery stands beside another, and how far off."""
_HUDDLED, _HUDDLE_M = 0.3, 0.75
"""Likewise that it stands just in front of something real, such as a wall or a parked car."""
_HOSTED, _HOST_RANGE_M = 0.35, 35.0
"""Likewise that a person stands by a vehicle or a large prop, if one is within this range."""
_TURN_RAD = 0.15
"""The standard deviation of a prop's turn from a side that it was seen from."""
_CHILD, _LIGHT_TRUCK = 0.22, 0.3
"""The chances that an adult or a real truck is shrunk."""


class Outlook(NamedTuple):
    """What a scene's sensor means for its props."""

    foreign: bool
    """It is not the one that recorded the real props, and is used where cars are larger."""
    high: bool
    """It sees roofs, which real props lack."""
    narrow: bool
    """It sees no more than the labelled view, whose edges cut through props."""

    def view(self, backdrop: Backdrop) -> tuple[float, float]:
        """The bearings between which it scans."""
        half = min(backdrop.half_view + 1.3 * _BESIDE_RAD, np.pi)
        half = 0.85 * backdrop.half_view if self.narrow else half
        return backdrop.ahead - half, backdrop.ahead + half


class Role(NamedTuple):
    """A class, or a kind of scenery."""

    label: int
    group: str
    wanted: int
    real: list[Prop]
    built: list[Prop]


class Placement(NamedTuple):
    props: list[Prop]
    boxes: np.ndarray
    """(m, 9), to which they are stretched."""
    labels: np.ndarray


class Stage:
    def __init__(
        self, bank: Bank, classes: Sequence[str], drives: Sequence[str], settings: StageSettings
    ) -> None:
        self.settings, rng = settings, np.random.default_rng(0)

        def build(makers: tuple[Maker, ...], label: int) -> list[Prop]:
            return [built_prop(make, label, rng) for make in makers * settings.variants]

        counts = [*settings.objects, *settings.objects[-1:] * len(classes)]
        roles = []
        if settings.walls:
            roles += [
                Role(BACKGROUND, "large", settings.walls, [], build(LARGE_SCENERY, BACKGROUND))
            ]
        if settings.furniture:
            pools = clutter_props(bank, rng), build(SMALL_SCENERY, BACKGROUND)
            roles += [Role(BACKGROUND, "small", settings.furniture, *pools)]
        for label, name in enumerate(classes):
            real = list(real_props(bank, label, name, drives))
            makers = OBJECTS.get(name.lower(), ())
            built = build(makers * (2 if len(makers) == 1 else 1), label)
            roles.append(Role(label, object_class(name).group, counts[label], real, built))
        self.roles = [role for role in roles if role.wanted and (role.real or role.built)]

    def __call__(self, backdrop: Backdrop, outlook: Outlook, rng: np.random.Generator) -> Placement:
        props, drawn, numbers = [], [], []
        open_view = rng.random() < self.settings.open_view
        for number, role in enumerate(self.roles):
            if open_view and role.group == "large":
                continue
            real = self.settings.real * min(len(role.real) / _ENOUGH_REAL, 1) ** 0.5
            real *= 0.5 if outlook.high else 1
            pools = [
                role.real if luck < real or not role.built else role.built
                for luck in rng.random(role.wanted * _TRIES)
            ]
            own = [
                pool[int(luck * len(pool))]
                for pool, luck in zip(pools, rng.random(len(pools)), strict=True)
            ]
            drawn.append(
                _draw_boxes(
                    own, _draw_sizes(own, role, outlook.foreign, rng), role, backdrop, outlook, rng
                )
            )
            props += own
            numbers += [number] * len(own)
        if not props:
            return Placement([], np.empty((0, 9)), np.empty(0, int))
        boxes, roles = np.concatenate(drawn), np.array(numbers)
        # Large props choose first, or they would never find room.
        order = np.argsort(rng.random(len(boxes)) - (boxes[:, 3] > LARGE_M), kind="stable")
        kept = order[_free(backdrop, boxes[order], backdrop.sweep.boxes)]
        wanted = np.array([role.wanted for role in self.roles])
        kept = kept[np.tril(roles[kept, None] == roles[kept]).sum(axis=1) <= wanted[roles[kept]]]
        labels = np.array([role.label for role in self.roles])[roles[kept]]
        groups, boxes = np.array([role.group for role in self.roles])[roles[kept]], boxes[kept]
        _gather(boxes, groups, backdrop, rng)
        backdrop.stand(boxes, rng)
        return Placement([props[row] for row in kept], boxes, labels)


def _free(backdrop: Backdrop, boxes: np.ndarray, taken: np.ndarray) -> np.ndarray:
    on_sensor = contains(boxes, np.zeros((1, 3)), 0.5)[:, 0]
    return free_places(backdrop, boxes, ~on_sensor, taken)


def _gather(
    boxes: np.ndarray, groups: np.ndarray, backdrop: Backdrop, rng: np.random.Generator
) -> None:
    """Move some people to within reach of a vehicle or a wall, on a side that the sensor sees."""
    hosts = np.vstack([boxes[np.isin(groups, ("car", "large"))], backdrop.sweep.boxes])
    hosts = hosts[np.hypot(hosts[:, 0], hosts[:, 1]) < _HOST_RANGE_M]
    (rows,) = np.where((groups == "pedestrian") & (rng.random(len(boxes)) < _HOSTED))
    if not len(hosts) or not len(rows):
        return
    hosts, moved, n = rng.choice(hosts, len(rows)), boxes[rows], len(rows)
    axes = rotations(hosts)[:, :2, :2]
    facing = -np.sign(np.einsum("ni,nij->nj", hosts[:, :2], axes))
    out = hosts[:, 3:5] / 2 + moved[:, 3:5].max(axis=1, keepdims=True) / 2
    out = facing * (out + rng.uniform(0.02, 0.5, (n, 1)))
    along = hosts[:, 3:5] * rng.uniform(-0.5, 0.5, (n, 2))
    local = np.where(np.eye(2, dtype=bool)[(rng.random(n) < 0.7).astype(int)], out, along)
    moved[:, :2] = hosts[:, :2] + np.einsum("nij,nj->ni", axes, local)
    moved[:, 8] += np.arctan2(moved[:, 1], moved[:, 0]) - np.arctan2(boxes[rows, 1], boxes[rows, 0])
    free = _free(backdrop, moved, np.vstack([boxes, backdrop.sweep.boxes]))
    boxes[rows[free]] = moved[free]


def _draw_sizes(
    props: list[Prop], role: Role, foreign: bool, rng: np.random.Generator
) -> np.ndarray:
    n, sizes = len(props), np.array([prop.size for prop in props])
    real = np.array([prop.views is not None for prop in props])
    if role.group == "car" and foreign:  # the smaller a real car is, the more it may grow
        room = ((5.3, 2.1, 2.0) / sizes).clip(1, 1.3) - 1
        sizes *= 1 + room * real[:, None] * rng.random((n, 1)) * rng.uniform(0.6, 1, (n, 3))
    elif role.group == "pedestrian":
        sizes *= child_scales(sizes[:, 2] > SHORT_M, _CHILD, rng)
    elif role.group == "small":
        sizes[real] *= rng.uniform(0.7, 1.25, (real.sum(), 3))
    elif role.group == "large":
        light = real & (sizes[:, 0] < 10) & (rng.random(n) < _LIGHT_TRUCK)
        sizes[light] = rng.uniform((4.8, 1.85, 2.3), (6.5, 2.25, 3.1), (light.sum(), 3))
        sizes[real, 0] *= rng.uniform(0.85, 1.15, real.sum())
    return sizes * rng.uniform(0.95, 1.05, (n, 3))


def _draw_boxes(
    props: list[Prop],
    sizes: np.ndarray,
    role: Role,
    backdrop: Backdrop,
    outlook: Outlook,
    rng: np.random.Generator,
) -> np.ndarray:
    """(n, 9), still without their heights."""
    n = len(props)
    views = rng.uniform(-np.pi, np.pi, n)
    if role.group == "large":  # more often than by chance, it is followed or passed
        square = np.round(views / (np.pi / 2)) * np.pi / 2 + rng.normal(0, _TURN_RAD, n)
        views = np.where(rng.random(n) < 0.35, square, views)
    for row, (prop, luck) in enumerate(zip(props, rng.random(n), strict=True)):
        if prop.views is not None:
            views[row] = prop.views[int(luck * len(prop.views))] + rng.normal(0, _TURN_RAD)
    bands = rng.choice(len(_GAPS_M), n, p=_GAP_CHANCES.get(role.group, _SMALL_GAP_CHANCES))
    if role.group == "pedestrian":
        bands = np.where(sizes[:, 2] < SHORT_M, bands % 2, bands)
    depths = sizes[:, 0] * np.abs(np.cos(views)) + sizes[:, 1] * np.abs(np.sin(views))
    ranges = rng.uniform(*_GAPS_M[bands].T) + depths / 2
    beside = 0 if outlook.narrow else _BESIDE_RAD
    half = np.minimum(backdrop.half_view + beside * (rng.random(n) > _IN_VIEW), np.pi)
    bearings = rng.uniform(-half, half)
    if role.group == "large":  # close by, it stands at the side, or it would hide all else
        aside = ((backdrop.half_view + beside) * rng.uniform(0.55, 1, n)) * np.sign(bearings)
        bearings = np.where(bands == 0, aside, bearings)
    bearings += backdrop.ahead
    boxes = np.zeros((n, 9))
    boxes[:, :2] = np.column_stack((np.cos(bearings), np.sin(bearings))) * ranges[:, None]
    if role.group not in _GAP_CHANCES:
        for row in np.flatnonzero(rng.random(n) < _COMPANY).tolist():
            boxes[row, :2] = boxes[row - 1, :2] + rng.normal(0, _COMPANY_M, 2)
        (rows,) = np.where((rng.random(n) < _HUDDLED) & (len(backdrop.obstacles) > 0))
        things = rng.choice(backdrop.obstacles, len(rows)) + rng.normal(
            0, _HUDDLE_M / 2, (len(rows), 2)
        )
        boxes[rows, :2] = things * (1 - _HUDDLE_M / np.hypot(*things.T).clip(min=1))[:, None]
    boxes[:, 3:6], boxes[:, 8] = sizes, views + np.arctan2(boxes[:, 1], boxes[:, 0])
    return boxes
