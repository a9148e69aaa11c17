"""How training scenes are made."""

from dataclasses import dataclass
from typing import Annotated

from msgrid_ros.typed import Positive, Rule, UnderOne, added, between

Chance = Annotated[float, between(0, 1, "a chance")]
Number = Annotated[int, between(0, 200)]
"""Of things pasted into one scene."""


@dataclass(frozen=True)
class PasteSettings:
    objects: Annotated[tuple[Number, ...], Rule(bool, "one or more numbers")] = (16, 6, 5, 2)
    """For each class, how many pasted objects fill a scene; the last number serves the rest."""
    clutter: Number = 12
    """Likewise pieces of other scenes' background, as hard negatives."""
    groups: Number = 3
    """Frames whose objects are all tried first, so that parked rows, crowds and trams stay whole.
    Frames with rare classes are preferred."""
    cast: Annotated[int, between(0, 1_000_000)] = 0
    """How many ray-cast trucks and close neighbours to try to add to the object bank."""
    min_points: Annotated[int, between(0, 1_000_000)] = 5
    farther: Chance = 0.3
    """The chance of moving an object up to twice as far away, with fewer beams and points."""
    nearer: Chance = 0.15
    """The chance of moving it nearer, where a camera's labels never reach."""
    turn_deg: Annotated[float, between(0, 360)] = 12.0
    """About its own axis."""
    stretch: UnderOne = 0.06
    """Of each of its sides."""
    children: Chance = added(0.0, before=0.0)
    """The chance that a nearby pedestrian is shrunk to a child, with fewer beams and points."""


@dataclass(frozen=True)
class StageSettings:
    """Props are scanned afresh in each scene. Built ones exist for the class table's classes."""

    share: Chance = added(1.0, before=1.0)
    """Of the scenes that have props. The others show more of what the real sensor recorded."""
    objects: Annotated[tuple[Number, ...], Rule(bool, "one or more numbers")] = (7, 7, 2, 3, 2, 3)
    """The most props in a scene, for each class; the last number serves the rest."""
    walls: Number = 4
    """Likewise walls, hedges, buildings and shelters."""
    furniture: Number = 32
    """Likewise trees, poles, bushes, bins, barriers and parked bicycles."""
    real: Chance = 0.7
    """The chance that a prop is a real object rather than a built one, where there are enough."""
    open_view: Chance = 0.3
    """The chance of a scene without large props, which hide much of the real background."""
    variants: Annotated[int, between(1, 10_000)] = 80
    """How many props are built of each kind."""
    other_sensor: Chance = 0.5
    """The chance of a sensor with other beams, at another height."""
    narrow: Chance = 0.25
    """The chance that it sees only the labelled view, so that its edges cut through props."""
    noisy: Chance = 0.12
    """The chance of up to 12 cm of range noise."""
    ghost: Chance = 0.06
    """The chance of outlines that are doubled or smeared, as from badly merged sensors."""
    rain: Chance = 0.06
    """The chance that up to 3% of the rays return early."""
    downsampled: Chance = 0.1
    """The chance of a voxel grid filter of up to 0.35 m."""


@dataclass(frozen=True)
class DataSettings:
    aliases: tuple[tuple[str, str], ...] | None = None
    """Pairs of a label and the class that it trains, in place of the class table's aliases."""
    paste: PasteSettings | None = PasteSettings()
    stage: StageSettings | None = added(None, before=None)
    unsure: tuple[str, ...] = added((), before=[])
    """Labels that may or may not be of some class. Their points are cut out."""
    surroundings: bool = added(False, before=False)
    """Whether to use a scan's unlabelled sides too, without what the shipped weights find there."""
    shares: tuple[Positive, ...] = added((), before=[])
    """How often each data folder gives the scene, in their order. By default its size decides."""
    mirror: Chance = 0.5
    rotation_deg: Annotated[float, between(0, 360)] = 180.0
    scale: UnderOne = 0.04
    shift_m: Annotated[float, between(0, 20)] = 0.5
    """The standard deviation of a horizontal move, for frames that are not at the sensor."""
    slope: Chance = 0.25
    """The chance that the road bends."""
    slope_deg: Annotated[float, between(0, 45)] = 18.0
    half_beams: Chance = 0.2
    quarter_beams: Chance = 0.06
    rough: Chance = 0.5
    """The chance of a rougher sensor: up to 30% of points lost, and up to 2 cm of noise."""
