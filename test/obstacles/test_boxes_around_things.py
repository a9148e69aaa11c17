"""The obstacles' geometry, without a network."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from msgrid_ros.boxes import contains
from msgrid_ros.obstacles import Surroundings, cells, fitting, things
from msgrid_ros.obstacles.cells import inside, sort_into_cells
from msgrid_ros.road import patches, survey
from msgrid_ros.synthetic import Placed, Sensor, Street, street_scan

NO_BOXES = np.empty((0, 9))
HEIGHT = 1.73
FLOOR = street_scan(street=Street(grade_deg=0, traffic=False, scenery=False)).points[::3, :3]
SENSORS = {
    "64 beams": Sensor(max_range_m=120),
    "32 beams": Sensor(32, (-30, 10), step_deg=0.33, max_range_m=120),
    "16 beams": Sensor(16, (-15, 15), step_deg=0.2, max_range_m=120),
}


def obstacles(points, clearance=2.0):
    """Boxes in the levelled frame, the points in that frame, and which of them are occupied."""
    ground = survey(points, (0.15, 3.15))
    boxes, occupied = Surroundings(ground, clearance).obstacles(NO_BOXES)
    return boxes, ground.levelled[:3].T, occupied


def wall(xy, heights=(0.3, 0.4, 0.5, 0.6, 0.7, 0.8)):
    """A cloud of the floor, and then of a wall along these places."""
    rows = [np.column_stack((xy, np.full(len(xy), height - HEIGHT))) for height in heights]
    return np.vstack((FLOOR, *rows)).astype(np.float32)


def arc(centre, radius, angles):
    return centre + radius * np.column_stack((np.cos(angles), np.sin(angles)))


@given(st.integers(0, 10_000))
def test_every_point_of_any_shape_is_occupied_and_in_a_box(seed):
    rng = np.random.default_rng(seed)
    turns = rng.uniform(0, 7) + np.cumsum(rng.normal(0, rng.uniform(0, 0.2), 600))
    path = 0.03 * np.cumsum(arc(0, 1, turns), axis=0) + arc(0, rng.uniform(22, 45), turns[:1])
    boxes, points, occupied = obstacles(wall(path))
    assert occupied[len(FLOOR) :].mean() > 0.8 and not occupied[: len(FLOOR)].any()
    assert contains(boxes, points[occupied], 0.01).any(axis=0).all()
    assert boxes[:, 4].max() < 3 and (np.diff(np.hypot(*boxes[:, :2].T)) >= 0).all()


@given(st.floats(6, 60), st.floats(0, 6.3), st.sampled_from([-2.0, 2.0]))
def test_a_curved_wall_never_covers_the_lane(radius, bearing, side):
    centre = arc(0, radius, np.array([bearing]))
    angles = bearing + np.pi + np.linspace(0, min(40 / radius, 4), 2000)
    boxes, points, _ = obstacles(wall(arc(centre, radius + side, angles)))
    lane = np.column_stack((arc(centre, radius, angles), np.full(len(angles), 0.3)))
    assert len(boxes) > 1 and contains(boxes, points[len(FLOOR) :: 7], 0.1).any(axis=0).all()
    assert not contains(boxes, lane[::10], 1.0).any()


def test_the_walls_of_a_room_leave_its_floor_free():
    along = np.linspace(-1, 1, 500)
    sides = [(along, 0 * along + side)[::turn] for side in (-1, 1) for turn in (-1, 1)]
    boxes, *_ = obstacles(wall(np.hstack(sides).T * (9, 5)))
    floor = np.mgrid[-8.2:8.3:0.2, -4.2:4.3:0.2, 0.5:1].reshape(3, -1).T
    assert 4 <= len(boxes) <= 20 and not contains(boxes, floor).any()


@pytest.mark.parametrize("yaw", [0, 20, 45])
def test_a_thing_seen_from_a_corner_is_one_box_with_its_heading(yaw):
    skip = Placed("wall", 9, -2.5 if yaw else 3, yaw, (3.5, 1.8, 1.3))
    scan = street_scan(street=Street(grade_deg=0, traffic=False, scenery=False, objects=(skip,)))
    box = obstacles(scan.points)[0][0]
    assert box[:6] == pytest.approx((skip.x, skip.y, 0.65, *skip.size), abs=0.15)
    assert np.degrees(box[8]) == pytest.approx(yaw, abs=2)


@pytest.mark.parametrize(("clearance", "count"), [(2.0, 0), (3.0, 1)])
def test_a_beam_overhead_counts_only_under_the_clearance(clearance, count):
    beam = np.column_stack((np.full(400, 15), np.linspace(-4, 4, 400)))
    assert len(obstacles(wall(beam, (2.5, 2.55, 2.6)), clearance)[0]) == count


def test_a_tall_thing_keeps_its_top():
    side = np.column_stack((np.full(100, 15), np.linspace(-1, 1, 100)))
    (box,), *_ = obstacles(wall(side, np.arange(0.3, 3.6, 0.1)))
    assert box[2] + box[5] / 2 == pytest.approx(3.55, abs=0.15)


@pytest.mark.parametrize("sensor", SENSORS)
@pytest.mark.parametrize("distance", [35, 50, 75, 110])
def test_the_road_does_not_climb_a_wall_beyond_its_last_return(sensor, distance):
    thing = Placed("wall", distance, 0, size=(0.3, 8, 2.5))
    street = Street(grade_deg=0, traffic=False, scenery=False, objects=(thing,))
    scan = street_scan(sensor=SENSORS[sensor], street=street)
    seen = ~scan.road | (np.hypot(*scan.points[:, :2].T) < 45)
    boxes, points, _ = obstacles(scan.points[seen])
    height = scan.points[seen, 2] + HEIGHT
    in_way = ~scan.road[seen] & (height > 0.5) & (height < 1.9)
    assert contains(boxes, points[in_way], 0.3).any(axis=0).all()
    assert in_way.any() or (sensor, distance) in (
        ("16 beams", 75),
        ("16 beams", 110),
        ("32 beams", 110),
    )


@pytest.mark.parametrize("sensor", SENSORS)
@pytest.mark.parametrize(("grade", "start"), [(0, 22), (5, 22), (-10, 10), (15, 6)])
def test_kerbs_and_ramps_are_no_obstacles(sensor, grade, start):
    street = Street(grade, (start, 200), traffic=False, scenery=False)
    boxes, *_ = obstacles(street_scan(sensor=SENSORS[sensor], street=street).points)
    assert not (np.hypot(*boxes[:, :2].T) < 40).any()


@given(st.integers(0, 10_000))
def test_the_grid_finds_the_points_in_any_boxes(seed):
    rng = np.random.default_rng(seed)
    centres = arc(0, rng.uniform(0, 112, (8, 1)), rng.uniform(0, 7, 8))
    boxes = np.column_stack((centres, rng.uniform(0, (3, 12, 4, 4, 0.4, 0.4, 7), (8, 7))))
    xy, z = np.repeat(centres, 300, axis=0) + rng.uniform(-5, 5, (2400, 2)), rng.uniform(1, 4, 2400)
    cells = sort_into_cells(np.vstack((xy.T, z, z)).astype(np.float32), (-np.inf, 0.2), 5.0)
    found, points = inside(cells, boxes, 0.2), cells.points[:, :3]
    assert sorted(cells.indices) == list(range(2400))
    assert found[contains(boxes, points, 0.199).any(axis=0)].all()
    assert not found[~contains(boxes, points, 0.201).any(axis=0)].any()


def test_the_order_of_the_points_hardly_matters():
    points = street_scan().points
    order = np.random.default_rng(0).permutation(len(points))
    (boxes, _, occupied), (again, _, shuffled) = obstacles(points), obstacles(points[order])
    assert (occupied[order] == shuffled).mean() > 0.999
    gaps = np.linalg.norm(boxes[:, None, :3] - again[:, :3], axis=2)
    assert (gaps.min(axis=1) < 0.2).mean() > 0.9


@given(st.integers(0, 10_000), st.sampled_from([1e-4, 0.1, 3, 100]), st.integers(1, 3))
def test_any_cloud_gives_finite_boxes_that_hold_the_occupied_points(seed, spread, sensors):
    rng = np.random.default_rng(seed)
    ground = survey(FLOOR, (0.15, 3.15))
    centre = arc(0, rng.choice([0, 2, 119.9]), rng.uniform(0, 7, 1))
    xy, z = centre + rng.normal(0, spread, (3000, 2)), rng.uniform(-1, 6, 3000).round(seed % 4)
    xy *= np.minimum(119.99 / np.hypot(*xy.T), 1)[:, None]
    levelled = np.vstack((xy.T, z, z)).astype(np.float32)
    places = rng.uniform((-2, -1, 0.3), (2, 1, 3), (sensors, 3)) * (seed % 2, seed % 2, 1)
    ground = ground._replace(levelled=levelled, road=z < 0.2, sensors=places)
    boxes, occupied = Surroundings(ground, 2.0).obstacles(NO_BOXES)
    assert np.isfinite(boxes).all() and (boxes[:, 3:6] > 0).all()
    points = levelled[:3].T[occupied][::10]
    assert contains(boxes, points, 0.01).any(axis=0).all()


def test_the_number_of_threads_changes_nothing(monkeypatch):
    points, results = street_scan().points, []
    for parts in (1, 3):
        for module in patches, cells, things, fitting:
            monkeypatch.setattr(module, "workers", lambda _, n=parts: n)
        results.append(obstacles(points))
    assert len(results[0][0]) > 50
    for one, many in zip(*results, strict=True):
        np.testing.assert_array_equal(one, many)
