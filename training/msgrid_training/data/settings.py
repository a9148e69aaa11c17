"""How training scenes are made. Chances run from 0 to 1."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PasteSettings:
    objects: tuple[int, ...] = (16, 6, 5, 2)
    """The most objects pasted into a scene, for each class; the last number serves the rest."""
    clutter: int = 12
    """Likewise pieces of other scenes' background, as hard negatives."""
    groups: int = 3
    """Frames whose objects are tried first, together, so that rows of parked cars stay rows."""
    cast: int = 0
    """How many ray-cast trucks and close neighbours to try to add to the object bank."""
    min_points: int = 5
    farther: float = 0.3
    """The chance of moving an object up to twice as far away, with fewer beams and points."""
    nearer: float = 0.15
    """The chance of moving it nearer, where a camera's labels never reach."""
    turn_deg: float = 12.0
    """About its own axis."""
    stretch: float = 0.06
    """Of each of its sides."""


@dataclass(frozen=True)
class DataSettings:
    aliases: tuple[tuple[str, str], ...] = (
        ("van", "car"),
        ("person_sitting", "pedestrian"),
        ("tram", "truck"),
    )
    """Labels that train another class. Labels of no class are background."""
    paste: PasteSettings | None = PasteSettings()
    mirror: float = 0.5
    rotation_deg: float = 180.0
    scale: float = 0.04
    shift_m: float = 0.5
    """The standard deviation of a horizontal move, for frames that are not at the sensor."""
    slope: float = 0.25
    """The chance that the road bends."""
    slope_deg: float = 18.0
    half_beams: float = 0.2
    quarter_beams: float = 0.06
    rough: float = 0.5
    """The chance of a rougher sensor: up to 30% of points lost, and up to 2 cm of noise."""
