"""The vehicle that carries the sensor is left out, and nothing else is."""

from copy import deepcopy
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from bare_street import NETWORK, ROOF, detect, reported, scan_of, standing
from msgrid_ros import Detector, Objects
from msgrid_ros.boxes import contains, transform_points
from msgrid_ros.io.kitti_layout import list_frames
from msgrid_ros.io.scans import read_scan
from msgrid_ros.obstacles import Memories, Surroundings
from msgrid_ros.road import survey
from msgrid_ros.synthetic import Placed, Sensor, street_scan
from msgrid_training.perturb import mounting

POSTS = (0, -1), (15, 1.5)
BUMPER = Sensor(32, (-25, 15), (-90, 90), height_m=0.6)
ON_CARS = {
    "32 beams": Sensor(32, (-28, 10), step_deg=0.35, carrier=True),
    "128 beams": Sensor(128, (-45, 45), step_deg=0.7, height_m=1.9, carrier=True),
}


@pytest.mark.parametrize(
    ("thing", "sensor"),
    [
        (Placed("pedestrian", 0.5, 0), BUMPER),
        (Placed("pedestrian", 0.8, 0.2), BUMPER),
        (Placed("car", 0, 0), Sensor(64, (-88, -5), step_deg=0.7, height_m=5)),
        (Placed("van", 0.5, 0), Sensor(64, (-88, -5), step_deg=0.7, height_m=3.8)),
    ],
    ids=["at the bumper", "near the bumper", "under a gantry", "under a low gantry"],
)
def test_road_users_at_the_sensor_are_not_taken_for_the_carrier(thing, sensor):
    scan = scan_of(thing, sensor=sensor)
    assert reported(detect(scan.points), scan.points[standing(scan, sensor)]) > 0.95


@pytest.mark.parametrize("sensor", [ROOF, Sensor(128, (-45, 45), step_deg=0.35, height_m=1.9)])
@pytest.mark.parametrize("behind", [0, 4], ids=["sensor's frame", "base_link"])
def test_the_carrier_is_nothing_and_a_person_beside_it_is_reported(sensor, behind):
    scan = scan_of(Placed("pedestrian", 1, 1.65), sensor=replace(sensor, carrier=True))
    shift = np.float32((behind, 0, sensor.height_m if behind else 0, 0))
    detector, points = Detector(NETWORK, "cpu"), scan.points + shift
    found = detector(points, sensors=[shift[:3]])
    person = contains(scan.boxes, scan.points)[0] & standing(scan, sensor)
    assert reported(found, points[person]) > 0.95
    boxes = Objects.joined(found, found.obstacles).boxes
    assert (np.hypot(*(boxes[:, :2] - shift[:2] - (1, 1.65)).T) < 0.5).all()


@pytest.mark.parametrize("beams", [64, 16])
def test_the_top_of_a_childs_head_is_not_taken_for_the_bonnet(beams):
    scan = scan_of(Placed("pedestrian", 2.0, 0, size=(0.4, 0.4, 0.92)), sensor=Sensor(beams))
    head = standing(scan)
    assert head.sum() > 12 and np.ptp(scan.points[head, 2]) < 0.12
    assert reported(detect(scan.points), scan.points[head]) > 0.95


def test_what_looks_like_a_bonnet_is_reported_until_it_has_travelled_along():
    bench = scan_of(Placed("wall", 2.25, 0, size=(0.4, 1.5, 0.9)))
    top, detector = bench.points[standing(bench)], Detector(NETWORK, "cpu")

    def seen_at(time):
        return reported(detector(np.vstack((street_scan(time=time).points, top))), top)

    assert len(top) > 100 and [seen_at(0) for _ in range(4)] == [1] * 4
    assert [seen_at(time) for time in (1, 2, 3)][-1] == 0
    for absent, share in (1, 0), (6, 1):
        for _ in range(absent):
            detector(scan_of().points)
        assert seen_at(4) == share


def test_a_flat_thing_beside_the_roof_is_reported_from_the_first_cloud():
    sensor = Sensor(32, (-28, 10), carrier=True)
    bench = scan_of(Placed("wall", 0, 1.9, size=(1.2, 0.8, 0.95)), sensor=sensor).points
    top = bench[(bench[:, 1] > 1.4) & (np.abs(bench[:, 2] + 0.78) < 0.05)]
    bench = np.vstack((bench[(np.abs(bench[:, 1]) < 1.3) | (bench[:, 2] < -1.6)], top))
    found = detect(bench)
    assert len(top) > 100 and reported(found, top) > 0.95
    assert found.occupied.sum() <= len(top)


def test_the_carrier_is_remembered_while_it_drives_and_turns_through_its_frame():
    def trim(x, y, below):
        return np.random.default_rng(0).uniform(-1, 1, (20, 4)) * (0.1, 0.1, 0.01, 0) + (
            x, y, -below, 0,
        )  # fmt: skip

    detector, road = Detector(NETWORK, "cpu"), scan_of().points
    own, stranger = trim(-1, 1.2, 0.55), trim(2.3, -1, 0.55)
    for step in range(6):
        pose = mounting(yaw=0.3 * step)
        pose[:2, 3] = 5 * step, 40
        points = np.vstack((road, own, stranger)) if step > 3 else np.vstack((road, own))
        found = detector(transform_points(points, pose), sensors=[pose[:3, 3]])
        assert not found.occupied[len(road) :][:20].any()
        assert found.occupied.sum() == 20 * (step > 3)


def test_what_stands_between_sensors_on_posts_is_reported():
    things = Placed("pedestrian", 4, 0.5), Placed("car", 9, 0.3)
    posts = [Sensor(32, (-45, 0), step_deg=0.4, height_m=3, x_m=x, y_m=y) for x, y in POSTS]
    scans = [scan_of(*things, sensor=post) for post in posts]
    places = np.array([(x, y, 3, 0) for x, y in POSTS], np.float32)
    points = np.vstack([scan.points + place for scan, place in zip(scans, places, strict=True)])
    found = Detector(NETWORK, "cpu")(points, sensors=places[:, :3])
    assert reported(found, points[points[:, 2] > 0.3]) > 0.95


@pytest.mark.parametrize(
    "name",
    [
        "raw/2011_09_26/2011_09_26_drive_0009_sync/velodyne_points/data/0000000003.bin",
        "sensors/nuscenes_hdl32.pcd.bin",
        "cases/scans/os0_128.bin",
    ],
)
def test_real_roofs_and_bonnets_are_nothing(data, name):
    points = read_scan(data / name)
    found, own = detect(points), np.hypot(*points[:, :2].T) < 1.8
    assert (own & points[:, :3].any(axis=1)).sum() > 10 and not found.occupied[own].any()


@pytest.mark.parametrize("yaw", [0, 0.5, -0.8, 2.3])
@pytest.mark.parametrize("knows_base", [False, True])
def test_the_rectangle_between_sensors_turns_with_the_vehicle(knows_base, yaw):
    person, places = Placed("pedestrian", 0.7, 0), np.array([(0, 1.4, 2.2), (0, -1.4, 2.2)])
    sensors = [Sensor(32, (-30, 10), step_deg=0.4, height_m=z, y_m=y) for _, y, z in places]
    scans = [scan_of(person, sensor=sensor) for sensor in sensors]
    points = np.vstack([s.points[:, :3] + place for s, place in zip(scans, places, strict=True)])
    cab = np.array([(0, y, z) for y in np.linspace(-1, 1, 40) for z in np.linspace(0.5, 2, 30)])
    points, turn = np.vstack((points, cab)), mounting(yaw=yaw)
    found = Detector(NETWORK, "cpu")(
        transform_points(points, turn),
        sensors=transform_points(places, turn),
        to_base=turn.T if knows_base else None,
    )
    assert found.occupied[: -len(cab)][points[: -len(cab), 2] > 0.3].mean() > 0.9
    assert not found.occupied[-len(cab) :].any()


def occupied(points, memories=None):
    return Surroundings(survey(points, (0, 0)), None, memories).obstacles(np.empty((0, 9)))[1]


def beside_the_car(sensor, places, heights):
    """For children and boxes of which enough is seen: the scan, and their points."""
    for (x, y), kind, height in product(places, ("pedestrian", "wall"), heights):
        size = 0.45, 0.45, height
        scan = scan_of(Placed(kind, x, y, size=size), sensor=sensor)
        box = np.array([(x, y, height / 2 - sensor.height_m, *size, 0, 0, 0)])
        thing = contains(box, scan.points, 0.04)[0] & standing(scan, sensor)
        if thing.sum() >= 8:
            yield scan.points, thing


@pytest.mark.parametrize("name", ON_CARS)
def test_what_comes_close_to_the_body_never_becomes_a_part_of_it(name):
    learned, alone = Memories(), scan_of(sensor=ON_CARS[name]).points
    assert not any(occupied(alone, learned).any() for _ in range(4))
    places = (2.9, 0), (2.85, 0.4), (2, 1.15), (2, 1.4), (0, 1.4), (-1, 1.15), (-2.4, 0)
    scenes = list(beside_the_car(ON_CARS[name], places, (0.8, 0.95, 1.1)))
    assert len(scenes) > 15
    assert all(occupied(points, deepcopy(learned))[thing].mean() > 0.6 for points, thing in scenes)


@pytest.mark.parametrize("name", ON_CARS)
def test_what_is_beside_the_bonnet_from_the_first_cloud_is_reported(name):
    scenes = list(beside_the_car(ON_CARS[name], [(2, 1.15), (1.5, -1.2)], (0.95, 1.1)))
    assert len(scenes) > 4
    assert all(occupied(points)[thing].mean() > 0.5 for points, thing in scenes)


@pytest.mark.parametrize("silent", [range(3), range(4, 60)], ids=["at first", "for long"])
def test_a_roof_that_gave_no_returns_is_known_when_it_shows(silent):
    memories, points = Memories(), scan_of(sensor=ON_CARS["32 beams"]).points
    without = points[np.hypot(*points[:, :2].T) > 3]
    for cloud in range(silent.stop + 2):
        assert not occupied(without if cloud in silent else points, memories).any()


@pytest.mark.parametrize("aside", [0.04, 0.1, 0.25])
def test_a_sensor_off_the_centre_line_still_knows_both_flanks(aside):
    sensor = Sensor(32, (-35, 10), step_deg=0.35, carrier=True, y_m=aside, yaw_deg=37)
    assert not occupied(scan_of(sensor=sensor).points).any()


@pytest.mark.parametrize("shift", [(0, 4, 1.84), (5, 9, 0)], ids=["base_link", "odom"])
def test_a_real_car_is_nothing_where_its_sensor_is_only_roughly_found(data, shift):
    for frame in list_frames(data / "sets/nuscenes"):
        points = read_scan(frame.scan)[:, :3]
        assert not occupied(points + shift)[np.hypot(*points[:, :2].T) < 2].any()
