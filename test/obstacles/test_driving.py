"""What stays in the answer while a vehicle drives up to things, with one `Detector` throughout."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest

from bare_street import NETWORK, ROOF, SPARSE, scan_of, standing
from benchmarks.levelling import frame
from msgrid_ros import Detector, MsgridError
from msgrid_ros.road.agreement import MAX_LEAD
from msgrid_ros.synthetic import Placed, Sensor, Street, street_scan

DOME = Sensor(40, (-7, 52), step_deg=0.72, height_m=0.35, max_range_m=40)
BUMPER = Sensor(16, (-15, 15), (-90, 90), 0.2, height_m=0.6)
NARROW = Sensor(100, (-12.5, 12.5), (-20, 20), 0.2, height_m=1.5)


def approach(sensor, size, gaps):
    """For each gap to a block, the share of its near points in the lane that are in the way."""
    detector = Detector(NETWORK, "cpu")
    for seed, gap in enumerate(gaps):
        block = Placed("wall", gap + size[0] / 2, 0, size=size)
        street = Street(0, traffic=False, scenery=False, objects=(block,))
        scan = street_scan(seed, sensor=sensor, street=street)
        x, y, z = scan.points[:, :3].T
        lane = standing(scan, sensor) & (np.abs(y) < 1) & (z < 1.9 - sensor.height_m)
        near = lane & (x < x[lane].min(initial=np.inf) + 2)
        occupied = detector(scan.points).occupied
        if gap < 5 and near.any():
            yield occupied[near].mean()


def walled_ramp(sensor, grade, places):
    walls = tuple(Placed("wall", 14, y, size=(70, 0.3, 9)) for y in (-2.35, 2.35))
    street = Street(grade, (20, 38), traffic=False, scenery=False, objects=walls)
    detector = Detector(NETWORK, "cpu")
    for metres in places:
        scan = street_scan(metres, metres / 8, sensor=sensor, street=street)
        yield metres, scan, detector(scan.points)


@pytest.mark.parametrize("height", [0.35, 0.6, 1.2])
def test_a_near_wall_does_not_move_the_sensor_away(height):
    gaps = [10, 8, 6, 5, 4, 3, 2, 1.4, 1.2, 1, 0.9, 0.8, *[0.7] * 12]
    assert min(approach(replace(DOME, height_m=height), (0.3, 30, 4), gaps)) > 0.9


@pytest.mark.parametrize("gap", [0.7, 1])
def test_a_wall_does_not_become_the_ground_while_the_vehicle_waits(gap):
    assert min(approach(BUMPER, (0.3, 30, 4), [12] * 5 + [gap] * (MAX_LEAD + 5))) > 0.9


@pytest.mark.parametrize("gap", [0.6, 1, 1.5])
@pytest.mark.parametrize("sensor", [BUMPER, Sensor(64, (-45, 45), (-90, 90), 0.35, height_m=0.6)])
def test_nor_when_it_starts_there(sensor, gap):
    with suppress(MsgridError):
        assert min(approach(sensor, (0.3, 30, 4), [gap] * 5)) > 0.9
    scan = scan_of(Placed("wall", gap + 0.15, 0, size=(0.3, 30, 4)), sensor=sensor)
    found = Detector(NETWORK, "cpu")(scan.points, to_base=frame(offset=(0, 0, sensor.height_m)))
    lane = standing(scan, sensor) & (np.abs(scan.points[:, 1]) < 1)
    assert found.mounting.tilt_deg < 10 and found.occupied[lane].mean() > 0.9


@pytest.mark.parametrize("gap", [2, 3.5, 5])
@pytest.mark.parametrize("optical", [False, True])
def test_a_narrow_view_of_nothing_but_a_wall_is_refused(optical, gap):
    points = scan_of(Placed("wall", gap, 0, size=(0.3, 40, 8)), sensor=NARROW).points[:, :3]
    with pytest.raises(MsgridError, match="neither seen nor known"):
        Detector(NETWORK, "cpu")(points[:, [1, 2, 0]] * (-1, -1, 1) if optical else points)


@pytest.mark.parametrize("size", [(0.5, 1.8, 0.35), (0.4, 8, 0.5), (3, 4, 0.4)])
@pytest.mark.parametrize("sensor", [ROOF, Sensor(32, (-30, 10), step_deg=0.33)])
def test_a_ground_filter_that_is_switched_on_later_hides_no_low_thing(sensor, size):
    detector = Detector(NETWORK, "cpu")
    street = Street(0, traffic=False, objects=(Placed("wall", 10, 0, size=size),))
    points = street_scan(sensor=sensor, street=street).points
    for _ in range(4):
        detector(points)
    points = points[points[:, 2] > 0.2 - sensor.height_m]
    thing = (np.abs(points[:, :2] - (10, 0)) < (2, 0.8)).all(axis=1)
    assert thing.sum() > 5 and detector(points).occupied[thing].mean() > 0.9


def test_a_deck_from_which_only_the_yard_was_seen_becomes_the_ground_in_time():
    detector, wide = Detector(NETWORK, "cpu"), replace(NARROW, azimuth_deg=(-60, 60), step_deg=0.5)
    deck = Placed("wall", -29, 0, size=(60, 80, 1))
    for yaw in [*range(0, 180, 10), *[180] * 150]:
        found = detector(scan_of(deck, sensor=replace(wide, height_m=1.7, yaw_deg=yaw)).points)
    assert found.mounting.height == pytest.approx(0.7, abs=0.05) and not found.occupied.any()


@pytest.mark.parametrize("height", [0.7, 0.9])
@pytest.mark.parametrize("sensor", [ROOF, replace(SPARSE, height_m=1.8), NARROW])
def test_nor_does_a_dock_that_fills_the_view(sensor, height):
    gaps = [30, 28, 26, 18, 12, 8, 6, 5, 4, 3, 2.5, 2, *[1] * 10]
    assert min(approach(sensor, (25, 30, height), gaps)) > 0.9


@pytest.mark.parametrize("sensor", [ROOF, NARROW])
def test_a_sensor_that_is_lowered_is_followed_at_once(sensor):
    detector = Detector(NETWORK, "cpu")
    for height in [1.7] * 5 + [1.1] * 3 + [1.1 - n / 25 for n in range(10)]:
        found = detector(scan_of(sensor=replace(sensor, height_m=height)).points)
        assert found.mounting.height == pytest.approx(height, abs=0.03)
        assert not found.occupied.any()


@pytest.mark.parametrize("start", [8, 24])
def test_the_road_after_a_sharp_crest_is_not_held_for_a_platform(start):
    for metres, _, found in walled_ramp(
        ROOF, -10, [*range(start, 24, 2), *[24] * 4, *range(26, 36, 2)]
    ):
        assert metres < 28 or found.mounting.height == pytest.approx(ROOF.height_m, abs=0.2)


@pytest.mark.parametrize("grade", [6, -6, 8])
@pytest.mark.parametrize("sensor", [ROOF, Sensor(32, (-30, 10), step_deg=0.33, height_m=1.84)])
def test_a_ramp_between_walls_is_free_except_astride_its_foot(sensor, grade):
    for metres, scan, found in walled_ramp(sensor, grade, range(8, 44, 2)):
        lane = scan.road & (np.abs(scan.points[:, :2] - (6, 0)) < (6, 0.9)).all(axis=1)
        assert metres == 20 or not found.occupied[lane].any()


@pytest.mark.parametrize("height", [0.4, 1])
def test_a_corridor_is_not_turned_over_for_looking_like_a_bus(height):
    detector = Detector(NETWORK, "cpu")
    for x in range(0, 14, 2):
        things = [Placed("wall", 7.5 - x, y, size=(35, 0.1, 2.5)) for y in (-1.55, 1.55)]
        things += [Placed("wall", end - x, 0, size=(1, 3, 2.5)) for end in (-10.5, 25.5)]
        scan = scan_of(*things, sensor=replace(SPARSE, height_m=height), ceiling_m=2.5)
        mounting = detector(scan.points).mounting
        assert mounting.tilt_deg < 2 and mounting.height == pytest.approx(height, abs=0.1)
