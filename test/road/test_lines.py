"""With sparse beams a thing can be one line of points, far from any return from the road."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from msgrid_ros.io.scans import read_scan
from msgrid_ros.road import polar, survey
from msgrid_ros.road.bend import fit_bend
from msgrid_ros.road.ground import survey_view
from msgrid_ros.road.heights import ROAD_M
from msgrid_ros.road.levelling import Leveller
from msgrid_ros.synthetic import Placed, Sensor, Street, street_scan

SPARSE = Sensor(16, (-15, 15), (-60, 60), step_deg=0.2, height_m=1.5)


def scan_of(*things, grade=0, sensor=SPARSE):
    street = Street(grade, (15, 200), traffic=False, scenery=False, objects=things)
    return street_scan(sensor=sensor, street=street)


def in_the_way(points):
    heights = survey(points, (0, 0)).levelled[3]
    return (heights >= np.float32(ROAD_M[1])) & (heights < 2)


@pytest.mark.parametrize("yaw", [0, 40, 90])
@pytest.mark.parametrize("grade", [-5, -2, 0, 3])
def test_a_car_is_not_road_wherever_a_beam_crosses_it(grade, yaw):
    judged = 0
    for x in range(22, 56, 3):
        scan = scan_of(Placed("car", x, 1, yaw), grade=grade)
        floor = np.tan(np.radians(grade)) * (scan.points[:, 0] - 15) - SPARSE.height_m
        car = ~scan.road & (scan.points[:, 2] > floor + 0.35)
        if car.sum() >= 6:
            judged += 1
            assert in_the_way(scan.points)[car].sum() >= 3
    assert judged >= 3


@pytest.mark.parametrize("width", [8, 13, 30])
def test_a_barrier_beyond_a_crest_is_not_road(width):
    judged = 0
    for x in range(30, 52):
        scan = scan_of(Placed("wall", x, 1.5, size=(0.3, width, 0.9)), grade=-2)
        top = ~scan.road & (scan.points[:, 2] > np.tan(np.radians(-2)) * (x - 15) - 1.1)
        if top.any():
            judged += 1
            assert in_the_way(scan.points)[top].mean() > 0.5
    assert judged >= 3


@pytest.mark.parametrize("width", [8, 13])
@pytest.mark.parametrize("ends", ["behind near walls", "between houses"])
def test_nor_is_one_whose_ends_are_hidden(width, ends):
    for x in range(34, 52, 2):
        ahead, aside, size = x - 3, width / 2 + 4, (12, 8, 7)
        if ends == "behind near walls":
            ahead, aside, size = 10, 4.5 * width / x + 2, (0.3, 4, 3)
        screens = [Placed("wall", ahead, side * aside, size=size) for side in (-1, 1)]
        points = scan_of(*screens, Placed("wall", x, 0, size=(0.3, width, 0.9)), grade=-3).points
        barrier = (np.abs(points[:, :2] - (x, 0)) < (0.4, 1.2)).all(axis=1)
        assert barrier.sum() >= 6 and in_the_way(points)[barrier].all()
        points = scan_of(*screens).points
        assert not in_the_way(points)[np.abs(points[:, 1]) < 0.5].any()


@given(st.floats(-0.05, 0.05), st.floats(-2, 2), st.floats(-np.pi, np.pi), st.floats(3, 30))
def test_a_lines_bend_is_measured_at_any_slant_and_bearing(bend, slant, bearing, width):
    aside = np.linspace(0, width, 60)
    along = 40 + slant * aside - bend / 2 * aside**2 + np.random.default_rng(0).normal(0, 0.01, 60)
    x, y = np.cos(bearing), np.sin(bearing)
    levelled = np.float32((x * along - y * aside, y * along + x * aside))
    found, error, scatter = fit_bend(levelled, np.arange(60), x, y, 0, width)
    assert abs(found - bend) < 2 * error < 0.25 / width**2 and scatter < 0.012


def test_the_tops_of_far_houses_do_not_lift_the_road_over_a_car():
    """The near hedges hide the houses' feet, and the road gives no returns beyond 25 m."""
    things = [Placed("wall", 14, y, size=(0.5, 2, 1.3)) for y in (-2.2, 2.2)]
    things += [Placed("wall", 46, y, size=(1, 5, 8)) for y in (-7, 7)]
    scan = scan_of(*things, Placed("car", 38, 0))
    points = scan.points[~scan.road | (scan.points[:, 0] < 25)]
    car = (np.abs(points[:, 0] - 38) < 3) & (np.abs(points[:, 1]) < 1)
    assert car.sum() >= 10 and in_the_way(points)[car].all()


@pytest.mark.parametrize("grade", [4, 7])
def test_cars_on_a_hill_that_gives_no_returns_are_not_overhead(grade):
    cars = [Placed("car", x, y) for x, y in ((45, 2), (58, -2))]
    scan = scan_of(*cars, grade=grade, sensor=Sensor(64, (-20, 8), (-60, 60)))
    seen = ~scan.road | (np.hypot(*scan.points[:, :2].T) < 14)
    found, xs = in_the_way(scan.points[seen]), scan.points[seen, 0]
    assert found[(xs > 40) & (xs < 50)].sum() >= 10 and found[xs > 50].sum() >= 10


def test_road_that_is_seen_through_a_gap_stays_road():
    scan = scan_of(*(Placed("wall", 12, y, size=(0.3, 6, 2.5)) for y in (-3.4, 3.4)))
    behind = scan.road & (scan.points[:, 0] > 20) & (np.abs(scan.points[:, 1]) < 2)
    assert behind.sum() >= 10 and not in_the_way(scan.points)[behind].any()


@pytest.mark.parametrize(("beams", "top", "height"), [(16, 15, 1), (16, 22.5, 1.8), (32, 15, 1.8)])
def test_a_ray_that_is_lost_does_not_cut_a_coarse_sensors_ring_into_things(beams, top, height):
    sensor = Sensor(beams, (-top, top), step_deg=0.7, height_m=height)
    assert not in_the_way(scan_of(sensor=sensor).points).any()


@pytest.mark.parametrize("returned", [0.4, 0.2])
def test_a_wet_road_that_returns_few_rays_stays_road_within_50_m(returned):
    sensor, street = Sensor(32, (-30, 10), step_deg=0.2), Street(0, traffic=False)
    scan = street_scan(sensor=sensor, street=street)
    for seed in range(20):
        lucky = np.random.default_rng(seed).random(len(scan.points)) < returned
        points = scan.points[lucky | ~scan.road | (np.hypot(*scan.points[:, :2].T) < 12)]
        lane = (np.abs(points[:, :2]) < (50, 1.2)).all(axis=1)
        assert not in_the_way(points)[lane].any()


def test_on_one_mounting_the_order_of_the_points_does_not_matter(data):
    level = Leveller()
    for path in sorted((data / "sets/astyx/points").iterdir())[::5]:
        view = level(read_scan(path))
        order = np.random.default_rng(0).permutation(len(view.points))
        shuffled = survey_view(view._replace(points=view.points[order]), (0, 0))
        assert (survey_view(view, (0, 0)).road[order] == shuffled.road).all()


@given(st.sampled_from((16, 24, 32, 64)), st.floats(0.8, 2.5), st.floats(-4, 4))
def test_the_spacing_of_the_beams_is_found(beams, height, pitch):
    sensor = Sensor(beams, (-15, 15), step_deg=1.0, height_m=height, pitch_deg=pitch)
    points = street_scan(sensor=sensor).points
    levelling = survey(points, (0, 0)).mounting.levelling
    spacing = polar.beam_spacing(polar.level_and_bin(points, levelling, 1).lowest, levelling[2, 3])
    assert spacing == pytest.approx(np.radians(30 / (beams - 1)), abs=0.002)
