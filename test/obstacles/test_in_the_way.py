"""`Detector` reports all that stands in the way, named or not, and nothing else."""

from dataclasses import replace

import numpy as np
import pytest

from bare_street import NETWORK, ROOF, SPARSE, detect, reported, scan_of, standing
from benchmarks.obstacles import unreported
from msgrid_ros import Detector, MsgridError
from msgrid_ros.boxes import transform_boxes, transform_points
from msgrid_ros.io.kitti_layout import list_frames
from msgrid_ros.io.scans import read_scan
from msgrid_ros.obstacles.cells import sort_into_cells
from msgrid_ros.obstacles.haze import find_haze
from msgrid_ros.road import survey
from msgrid_ros.road.unit import CHECK_EVERY
from msgrid_ros.synthetic import Placed, Sensor, Street, street_scan
from msgrid_training.perturb import mounting


def found_again(before, after):
    sure = before.boxes[(before.scores > 0.7) & (np.hypot(*before.boxes[:, :2].T) < 40)]
    assert len(sure) >= 8
    return (np.linalg.norm(sure[:, None, :2] - after.boxes[:, :2], axis=2) < 1).any(axis=1).mean()


@pytest.mark.parametrize("sensor", [ROOF, SPARSE], ids=["64 beams", "16 beams"])
@pytest.mark.parametrize(
    "size",
    [(1.2, 1.0, 0.45), (0.3, 3.0, 0.9), (3.5, 1.8, 1.3), (0.3, 8.0, 2.5), (0.5, 1.8, 0.32)],
    ids=["pallet", "barrier", "skip", "wall", "lying person"],
)
def test_a_thing_without_a_class_is_reported(size, sensor):
    scan = scan_of(Placed("wall", 8.2, 0, size=size), sensor=sensor)
    found, thing = detect(scan.points), standing(scan, sensor)
    assert thing.sum() >= 10 and reported(found, scan.points[thing]) > 0.95
    assert found.occupied[thing].mean() > 0.9 and not found.occupied[scan.road].any()
    assert set(found.obstacles.labels) <= {"unknown"}


@pytest.mark.parametrize(
    "thing",
    [
        Placed("truck", 0, 3),
        Placed("truck", 8, 0, size=(12, 2.5, 3.2)),
        Placed("pedestrian", 6, 1, size=(0.4, 0.4, 1.1)),
        Placed("pedestrian", 2.1, 0, size=(0.4, 0.4, 1.1)),
        Placed("pedestrian", 0, 1.4),
        Placed("pole", 12, 0),
    ],
    ids=["truck alongside", "bus ahead", "child", "child close by", "person close by", "pole"],
)
def test_what_is_hard_to_name_is_reported_all_the_same(thing):
    scan = scan_of(thing)
    low = standing(scan) & (scan.points[:, 2] < 0.2)
    assert reported(detect(scan.points), scan.points[low]) > 0.95


@pytest.mark.parametrize("min_score", [0.0, None, 1.0])
@pytest.mark.parametrize("spoil", ["nothing", "range noise", "downsampling"])
def test_nothing_falls_between_the_boxes_and_the_obstacles(min_score, spoil):
    scan = street_scan()
    points = scan.points.copy()
    if spoil == "range noise":
        ranges = np.linalg.norm(points[:, :3], axis=1, keepdims=True)
        points[:, :3] *= 1 + np.random.default_rng(0).normal(0, 0.1, ranges.shape) / ranges
    elif spoil == "downsampling":
        points = points[np.unique(points[:, :3] // 0.3, axis=0, return_index=True)[1]]
    verdicts = unreported(points, scan.boxes, detect(points, min_score=min_score))
    assert np.isfinite(verdicts).sum() > 15 and np.nansum(verdicts) == 0


def test_obstacles_are_in_the_clouds_frame_and_move_with_the_answer():
    scan, motion = scan_of(Placed("wall", 10, 0, size=(0.3, 3, 0.9))), mounting(2.5, np.pi, 0.2, 1)
    found = detect(transform_points(scan.points, motion), min_score=1)
    moved = found.transformed(np.linalg.inv(motion))
    assert moved.obstacles.boxes[:, :3] == pytest.approx(np.array([[9.95, 0, -1.28]]), abs=0.15)
    assert transform_boxes(moved.obstacles.boxes, motion)[0, :6] == pytest.approx(
        found.obstacles.boxes[0, :6], abs=1e-3
    )
    assert moved.occupied is found.occupied


@pytest.mark.parametrize("clearance", [0, 0.2, -1, float("nan"), "high"])
def test_a_bad_clearance_is_refused(clearance):
    with pytest.raises(MsgridError, match="clearance must be a number of metres above"):
        Detector(NETWORK, clearance=clearance)


@pytest.mark.parametrize(
    ("sensor", "x", "size"),
    [
        (Sensor(16, (-15, 15), step_deg=0.2, height_m=1.8), 12.2, (0.6, 1.4, 0.42)),
        (ROOF, 52, (4, 2.1, 0.5)),
    ],
    ids=["near", "far"],
)
def test_a_low_thing_that_one_beam_hits_is_not_taken_for_a_bump(sensor, x, size):
    judged = 0
    for shift in np.linspace(-0.1, 0.1, 21) * x:
        scan = scan_of(Placed("wall", x + shift, 0, size=size), sensor=sensor)
        ground, thing = survey(scan.points, (0, 0)), standing(scan, sensor)
        judged += thing.any()
        assert (ground.levelled[3, thing] > 0.2).all()
    assert judged >= 3


@pytest.mark.parametrize("rain", [0, 0.02])
def test_a_fence_at_a_grazing_angle_is_not_taken_for_drops(rain):
    scan = scan_of(Placed("wall", 12, 0.8, size=(12, 0.03, 1.8)), sensor=SPARSE)
    points, rng = scan.points.copy(), np.random.default_rng(0)
    early = rng.random(len(points)) < rain
    points[early, :3] *= rng.uniform(0.1, 0.9, (early.sum(), 1))
    assert reported(detect(points), points[standing(scan, SPARSE) & ~early]) > 0.9


@pytest.mark.parametrize("x", [33, 38, 44])
def test_a_far_car_that_one_beam_hits_is_not_taken_for_a_rise_in_the_road(x):
    sensor = replace(SPARSE, height_m=1.4)
    things = Placed("wall", x, 0, size=(4, 1.8, 1.3)), Placed("wall", 70, 0, size=(1, 6, 3))
    scan = scan_of(*things, sensor=sensor)
    car = standing(scan, sensor) & (scan.points[:, 0] < 50)
    assert car.sum() >= 10 and reported(detect(scan.points), scan.points[car]) > 0.95


@pytest.mark.parametrize("grade", [0, -8])
def test_all_is_in_the_way_that_a_ground_filter_leaves(grade):
    things = [Placed("car", x, y) for x in (-9, 6, 14) for y in (-4, 4)]
    things += [Placed("wall", 9, 0, size=(1.2, 1, 0.4)), Placed("wall", 40, 0, size=(1, 2, 1))]
    street = Street(grade_deg=grade, traffic=False, scenery=False, objects=tuple(things))
    scan = street_scan(street=street)
    points = scan.points[~scan.road & ((scan.points[:, 2] > -1.48) | (scan.points[:, 0] > 30))]
    found = detect(points)
    low = np.abs(points[:, 1]) < 1.1
    assert not found.mounting.measured and reported(found, points[low]) > 0.95


def test_a_high_vehicle_needs_no_setting_to_see_what_it_would_hit():
    cab = Sensor(64, (-30, 10), height_m=3.2)
    y, z = np.mgrid[-2:2:0.03, 2.5:2.8:0.1].reshape(2, -1)
    beam = np.column_stack((np.full_like(y, 12), y, z, y))
    for sensor, share in (cab, 1), (ROOF, 0):
        bar = np.float32(beam - (0, 0, sensor.height_m, 0))
        found = detect(np.vstack((scan_of(sensor=sensor).points, bar)))
        assert found.occupied[-len(bar) :].mean() == share


def test_a_cloud_in_feet_is_refused_and_one_from_a_pole_is_not():
    with pytest.raises(MsgridError, match="sizes in feet"):
        detect(street_scan().points / 0.3048)
    empty = street_scan(sensor=Sensor(64, (-40, 0), height_m=5.7), street=Street(traffic=False))
    assert len(detect(empty.points).obstacles)


def test_feet_are_noticed_however_late_the_cars_come_and_are_not_forgotten():
    detector, sensor = Detector(NETWORK, "cpu"), Sensor(32, step_deg=0.4)
    empty, busy = (
        scan.points / 0.3048 for scan in (scan_of(sensor=sensor), street_scan(0, 0, sensor))
    )

    def refused(points):
        try:
            detector(points)
        except MsgridError as error:
            return "sizes in feet" in str(error)
        return False

    assert [refused(points) for points in (busy, empty)] == [True, False]  # one cloud may be wrong
    assert not any(refused(empty) for _ in range(2 * CHECK_EVERY - 3))
    assert [refused(busy) for _ in range(6)] == [False] * 2 + [True] * 4
    assert refused(empty) and not refused(busy * 0.3048)


@pytest.mark.parametrize(
    ("kind", "count", "pitch"), [("pedestrian", 300, (2.2, 2.2)), ("car", 200, (6.0, 3.5))]
)
def test_a_crowd_is_reported_whole(kind, count, pitch):
    places = (np.mgrid[-12:12, -12:12].reshape(2, -1).T + 0.5) * pitch
    places = places[np.hypot(*places.T) > 7]
    things = [Placed(kind, x, y) for x, y in places[np.argsort(np.hypot(*places.T))[:count]]]
    scan = scan_of(*things, sensor=Sensor(96, (-45, -5), step_deg=0.25, height_m=5.5))
    found = detect(scan.points)
    assert len(scan.boxes) == count and np.nansum(unreported(scan.points, scan.boxes, found)) == 0
    assert (found.labels == kind).sum() > 0.85 * count


@pytest.mark.parametrize("sensor", [ROOF, SPARSE], ids=["64 beams", "16 beams"])
@pytest.mark.parametrize("weather", ["rain", "spray"])
def test_drops_are_no_obstacle_and_the_cars_stay(weather, sensor):
    cars = [Placed("car", x, y) for x, y in ((9, 0), (-8, 0), (2, 3.5), (-1, -3.5), (16, 4))]
    points, rng = scan_of(*cars, sensor=sensor).points, np.random.default_rng(0)
    ranges = np.linalg.norm(points[:, :3], axis=1)
    if weather == "rain":
        early = rng.random(len(points)) < 0.02
        points[early, :3] *= (rng.uniform(1, np.minimum(ranges, 15)) / ranges)[early, None]
    else:
        drops = rng.uniform((4, -1, 0, 0), (7, 1, 1.2, 0.1), (300, 4)) - (0, 0, sensor.height_m, 0)
        points = np.vstack((points, drops))
    found = detect(points)
    assert list(found.labels) == ["car"] * len(cars) and not len(found.obstacles)


@pytest.mark.parametrize("sensor", [Sensor(elevation_deg=(-45, 45)), SPARSE], ids=["wide", "low"])
def test_a_ceiling_is_no_obstacle_and_hides_no_car(sensor):
    cars = [Placed("car", x, y, 90) for x in range(-15, 16, 6) for y in (-4.9, 6)]
    open_air = detect(scan_of(*cars, sensor=sensor).points)
    for ceiling in 2.2, 2.6, 3.1:
        points = scan_of(*cars, sensor=sensor, ceiling_m=ceiling).points
        found = detect(points)
        assert found_again(open_air, found) == 1
        assert not found.occupied[points[:, 2] + sensor.height_m > 2.1].any()
    assert detect(points, clearance=3.5).occupied[points[:, 2] + sensor.height_m > 3].mean() > 0.5


def test_real_things_that_the_network_misses(data):
    garage = detect(read_scan(data / "cases/scans/synthetic_garage.bin"))
    assert (garage.labels == "car").sum() >= 8
    room = read_scan(data / "cases/scans/hdl32_wall.pcd")
    beside = (np.hypot(*room[:, :2].T) < 4) & (np.abs(room[:, 2] + 0.8) < 0.3)
    assert beside.sum() > 1000 and reported(detect(room), room[beside]) > 0.98
    person = read_scan(data / "cases/scans/synthetic_person_at_2m.bin")
    body = (np.hypot(*(person[:, :2] - (1.9, 0.6)).T) < 0.4) & (person[:, 2] > -0.4)
    assert reported(detect(person), person[body]) > 0.95


def test_the_stray_returns_of_dry_scans_are_seldom_taken_for_rain(data):
    """In wet air, the filter takes hundreds of points from twigs and fences too."""
    counts = []
    for frame in list_frames(data / "kitti", "whole_scans")[::2]:
        ground = survey(read_scan(frame.scan), (0, 0))
        cells = sort_into_cells(ground.levelled, (-np.inf, 0.2), 4.8)
        counts.append(find_haze(cells, ground.levelled, ground.sensors).sum())
    assert np.mean(np.greater(counts, 500)) < 0.1


def test_labelled_objects_of_kitti_are_reported(data):
    detector, verdicts = Detector(NETWORK, "cpu"), []
    for frame in list_frames(data / "kitti", "val_subset")[::4]:
        points = read_scan(frame.scan)
        verdicts += [*unreported(points, frame.boxes, detector(points))]
    assert np.isfinite(verdicts).sum() > 150 and np.nanmean(verdicts) <= 0.01
