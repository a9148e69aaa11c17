"""Cars, trucks and buses. The numbers are ranges of real vehicles' measures, in metres."""

import numpy as np
from numpy.random import Generator

from msgrid_ros.synthetic.shapes import CLOTH, RUBBER, SIDES, cabin, car, van, wheels
from msgrid_ros.synthetic.solids import Material, Solid, ball, block, mirrored, rod


def passenger_car(rng: Generator) -> list[Solid]:
    """From a saloon to an estate car, which stretches into an SUV."""
    boot = rng.random()
    solids = car(-1.85 + 0.55 * boot, -1.6 + 0.9 * boot)
    height = rng.uniform(1.42, 1.55 if boot > 0.55 else 1.95)
    return _stretched(solids, rng.uniform(3.9, 5.2) / 4, rng.uniform(1.0, 1.2), height / 1.5)


def van_or_pickup(rng: Generator) -> list[Solid]:
    if rng.random() < 0.65:
        bulk = rng.random() * np.array((0.42, 0.2, 0.4))  # from a small van to a high-roofed one
        return _stretched(van(), *rng.uniform((0.78, 0.88, 0.88), (0.9, 0.96, 0.98)) + bulk)
    paint, bed = _paint(rng), rng.uniform(-1.1, -0.4)
    nose = [(2.75, 0.7, 0.4), (2.7, 0.7, 1.05), (2.4, 0.98, 0.35), (2.4, 0.92, 1.15)]
    body = mirrored([*nose, (bed, 0.98, 0.35), (bed, 0.96, 1.25)], paint)
    waist = np.array([(1.45, 0.88, 1.18), (bed, 0.9, 1.24)])
    roof = np.array([(0.75, 0.72, 1.8), (bed + 0.1, 0.74, 1.83)])
    solids = [body, *cabin(waist, roof), *_tray(-2.75, bed, 0.97, (0.5, 0.85, 1.3), paint)]
    solids += wheels((1.8, -1.6), 0.98, 0.39)
    return _stretched(solids, *rng.uniform((0.92, 0.9, 0.93), (1.08, 1.04, 1.06)))


def light_truck(rng: Generator) -> list[Solid]:
    length, half, cab_top, radius = rng.uniform((4.6, 0.85, 1.9, 0.3), (7.2, 1.15, 2.5, 0.42))
    bonnet = rng.uniform(0.6, 1.2) * (rng.random() < 0.3 and length > 5.6)
    back = length - bonnet - rng.uniform(1.4, 1.9)
    floor, top = 2 * radius + rng.uniform(0.1, 0.3), cab_top + rng.uniform(0.2, 1.1)
    return [
        *_cab(rng, back, length, half * rng.uniform(0.85, 1), cab_top, bonnet),
        *_load(rng, back - rng.uniform(0.05, 0.25), half, floor, top),
        *_chassis(rng, back, half, floor),
        *wheels((length - rng.uniform(0.9, 1.2), back * rng.uniform(0.3, 0.42)), half, radius),
    ]


def heavy_truck(rng: Generator) -> list[Solid]:
    """A rigid truck, a tractor with its semi-trailer, or a trailer alone."""
    kind = rng.choice(["rigid", "articulated", "trailer"], p=[0.62, 0.28, 0.1])
    length = rng.uniform(*(12.5, 18.5) if kind == "articulated" else (7, 12))
    half, cab_top, floor, top = rng.uniform((1.17, 2.6, 1.0, 3.1), (1.4, 3.6, 1.4, 4.15))
    bonnet = rng.uniform(1.0, 1.8) * (rng.random() < 0.25)
    back = length if kind == "trailer" else length - bonnet - rng.uniform(1.7, 2.4)
    gap = rng.uniform(0.1, 1.1 if kind == "articulated" else 0.5)
    rear = back * rng.uniform(0.15, 0.3)
    axles = [rear + 1.3 * n for n in range(rng.integers(1, 3) + (kind == "articulated"))]
    axles += [length - 1.4, *[back - 2.2] * (kind == "articulated")]
    solids = [*_load(rng, back - gap, half, floor, top), *_chassis(rng, back, half, floor)]
    if kind != "trailer":
        solids += _cab(rng, back, length, half * rng.uniform(0.9, 1), cab_top, bonnet)
    return solids + wheels(tuple(axles), half - 0.03, 0.5)


def bus(rng: Generator) -> list[Solid]:
    """A minibus, a city bus or coach, or one as long as an articulated bus or a tram."""
    low, high = [
        ((6.0, 1.0, 2.5), (9.0, 1.2, 3.0)),
        ((9.5, 1.22, 2.85), (13.5, 1.4, 3.6)),
        ((14.0, 1.12, 3.0), (20.0, 1.33, 3.5)),
    ][rng.choice(3, p=[0.15, 0.55, 0.3])]
    length, half, top = rng.uniform(low, high)
    paint, glass = _paint(rng), _glass(rng)
    skirt, sill, eaves = rng.uniform((0.2, 0.36 * top, top - 0.65), (0.42, 0.52 * top, top - 0.25))
    corner, rake, lean = rng.uniform((0.08, 0.0, 0.0), (0.5, 0.5, 0.12))

    def storey(bottom: float, ceiling: float, material: Material, inset: float = 0.0) -> Solid:
        outline = []
        for z in bottom, ceiling:
            rise = max(z - sill, 0) / (top - sill)
            front, side = length - rake * rise - inset, half - lean * rise - inset
            outline += [(front, side - corner, z), (front - corner, side, z)]
            outline += [(inset, side - 0.15, z), (inset + 0.15, side, z)]
        return mirrored(outline, material)

    solids = [storey(skirt, sill, paint), storey(sill, eaves, glass, 0.03)]
    solids.append(storey(eaves, top, paint))
    if rng.random() < 0.6:  # no rear window
        solids.append(block((0, 0.1 - half, sill), (0.4, half - 0.1, eaves), paint))
    for x in np.arange(0.3, length - 0.6, rng.uniform(1.2, 1.9)):
        for side in SIDES:
            y, seat = side * (half - lean / 2 - 0.04), side * half * 0.55
            solids.append(block((x, y - 0.04, sill), (x + 0.14, y + 0.04, eaves), paint))
            solids.append(block((x, seat - 0.4, sill), (x + 0.2, seat + 0.4, sill + 0.45), CLOTH))
    for x in rng.uniform(0.1, 0.65, rng.integers(3)) * length:  # air conditioning, batteries
        solids.append(block((x, -0.85, top), (x + 2, 0.85, top + rng.uniform(0.12, 0.35)), paint))
    return solids + wheels((0.8 * length, 0.27 * length), half + 0.01, 0.16 * top)


def _cab(
    rng: Generator, back: float, nose: float, half: float, top: float, bonnet: float
) -> list[Solid]:
    paint, front, step = _paint(rng), nose - bonnet, rng.uniform(0.3, 0.5)
    sill, rake = top * rng.uniform(0.55, 0.63), rng.uniform(0.08, 0.5)
    eaves = min(top - 0.1, sill + 0.85)
    plan = [(front, half - 0.2), (front - 0.2, half), (back, half)]
    crown = [(front - rake, half - 0.12, eaves), (front - rake - 0.25, half - 0.25, top)]
    waist = np.array([(front - 0.08, half - 0.08, sill), (back + 0.3, half - 0.04, sill)])
    roof = np.array([crown[0], (back + 0.3, half - 0.1, eaves)])
    solids = [
        mirrored([(x, y, z) for x, y in plan for z in (step, sill)], paint),
        mirrored([*crown, (back, half - 0.08, eaves), (back, half - 0.2, top)], paint),
        block((back, 0.06 - half, sill), (back + 0.35, half - 0.06, eaves), paint),
        *cabin(waist, roof),
    ]
    if bonnet:
        hood = [(nose, 0.65 * half, step), (nose - 0.1, 0.6 * half, 0.8 * sill)]
        solids.append(mirrored([*hood, (front, half, step), (front, 0.85 * half, sill)], paint))
    return solids


def _load(rng: Generator, front: float, half: float, floor: float, top: float) -> list[Solid]:
    """What a truck carries, from x = 0 to `front`."""
    kind = rng.choice(["box", "flat", "tipper", "tank"], p=[0.55, 0.22, 0.15, 0.08])
    paint = _paint(rng)._replace(depth=rng.uniform(0, 0.07))  # ribs, or a tarpaulin
    if kind == "box":
        bevel = rng.uniform(0, 0.25)
        section = [(half, floor), (half, top - bevel), (half - bevel, top)]
        return [mirrored([(x, y, z) for x in (0, front) for y, z in section], paint)]
    if kind == "tank":
        axis = floor + 0.9 * half
        deck = block((0, -half, floor - 0.1), (front, half, floor), paint)
        return [deck, rod((0.2, 0, axis), (front, 0, axis), 0.95 * half, paint)]
    rim = floor + (rng.uniform(0.05, 0.6) if kind == "flat" else (top - floor) * 0.7)
    solids = _tray(0, front, half, (floor - 0.15, floor, rim), paint)
    solids.append(block((front - 0.1, -half, floor), (front, half, 0.85 * top), paint))
    for x in rng.uniform(0.15, 0.8, rng.integers(4)) * front:
        reach, height = rng.uniform((0.4, 0.4), (min(x, front - x), top - floor))
        if rng.random() < 0.5:
            solids.append(
                block(
                    (x - reach, 0.2 - half, floor), (x + reach, half - 0.2, floor + height), CLOTH
                )
            )
        else:
            solids.append(ball((x, 0, floor + height / 2), (reach, half, height / 2), CLOTH))
    return solids


def _tray(
    rear: float, front: float, half: float, heights: tuple[float, float, float], paint: Material
) -> list[Solid]:
    """An open bed, from the heights of its underside, floor and rim."""
    under, floor, rim = heights
    sides = [block((rear, y, floor), (front, y + 0.08, rim), paint) for y in (-half, half - 0.08)]
    tail = block((rear, -half, floor), (rear + 0.08, half, rim), paint)
    return [block((rear, -half, under), (front, half, floor), paint), tail, *sides]


def _chassis(rng: Generator, front: float, half: float, floor: float) -> list[Solid]:
    """The frame and the rear bumper, and at times tanks and guard rails."""
    dirty = RUBBER._replace(depth=0.15)
    solids = [
        block((0.3, -0.5, 0.55 * floor), (front + 0.2, 0.5, floor), dirty),
        block((0.05, 0.1 - half, 0.4), (0.15, half - 0.1, rng.uniform(0.5, 0.8)), dirty),
    ]
    for start in rng.uniform(0.4, 0.7, rng.integers(3)) * front:
        end, bottom, y = start + rng.uniform(0.1, 0.3) * front, rng.uniform(0.3, 0.5), half - 0.06
        solids.append(block((start, -y, bottom), (end, y, rng.uniform(0.6, floor)), dirty))
    return solids


def _paint(rng: Generator) -> Material:
    return Material(0.25, echo=rng.uniform(0.75, 1.0))


def _glass(rng: Generator) -> Material:
    """From clear to tinted or dirty."""
    return Material(0.03, opacity=rng.uniform(0.2, 1.0), echo=rng.uniform(0.1, 0.9))


def _stretched(solids: list[Solid], length: float, width: float, height: float) -> list[Solid]:
    stretch = np.diag((length, width, height, 1.0))
    return [solid.moved(stretch, np.linalg.inv(stretch)) for solid in solids]
