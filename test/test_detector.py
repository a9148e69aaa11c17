"""`Detector` with the shipped weights: its inputs, and the mountings and scenes it must handle."""

import numpy as np
import pytest

from msgrid_ros import Detector, MsgridError
from msgrid_ros.boxes import contains, rotations, to_box_frame, transform_boxes, transform_points
from msgrid_ros.io.scans import read_scan
from msgrid_ros.synthetic import Placed, Sensor, Street, street_scan
from msgrid_training.perturb import mounting


@pytest.fixture(scope="module")
def detect():
    return Detector(device="cpu")


@pytest.fixture(scope="module")
def street():
    return street_scan()


def alone(*objects, **street):
    return Street(traffic=False, scenery=False, objects=objects, **street)


def partners(found, boxes, labels):
    """For each true box, the row of a detection of its class at its place, or -1."""
    gaps = np.linalg.norm(boxes[:, None, :3] - found.boxes[:, :3], axis=2)
    fits = (gaps < np.maximum(0.4, boxes[:, 3:4] / 5)) & (labels[:, None] == found.labels)
    return np.array([row.argmax() if row.any() else -1 for row in fits])


def plain_view(scan, within=30):
    near = np.linalg.norm(scan.boxes[:, :3], axis=1) < within
    return near & (contains(scan.boxes, scan.points).sum(axis=1) >= 60) & (scan.labels != "truck")


def test_the_answer_has_the_documented_shape(detect, street):
    found = detect(street.points)
    assert found.boxes.shape == (len(found), 9) and len(found) > 10
    assert (np.diff(found.scores) <= 0).all()
    assert set(found.labels) <= set(detect.classes)
    assert detect.classes == ("car", "pedestrian", "cyclist", "truck", "bus", "motorcyclist")
    assert found.road.dtype == bool and (found.road == street.road).mean() > 0.93
    assert contains(found.boxes, found.surface_points, 0.3).any(axis=0).mean() > 0.97
    assert found.mounting.measured and found.mounting.height == pytest.approx(1.73, abs=0.1)


@pytest.mark.parametrize(
    "change",
    [
        lambda p: p,
        lambda p: p[:, :3],
        lambda p: p * (1, 1, 1, 4000),
        lambda p: np.asfortranarray(p.astype(">f8")),
        lambda p: np.column_stack([p[:, :3], np.full(len(p), np.nan)]),
    ],
    ids=["again", "no intensity", "thousands", "odd array", "NaN intensity"],
)
def test_the_same_positions_give_the_same_boxes(detect, street, change):
    assert np.array_equal(detect(change(street.points)).boxes, detect(street.points).boxes)


def test_useless_points_are_ignored(detect, street):
    junk = np.repeat([[np.nan] * 4, [np.inf, 0, 0, 0], [0] * 4, [1e300, 1, 1, 0]], 500, axis=0)
    found, clean = detect(np.concatenate([street.points, junk])), detect(street.points)
    assert found.usable_points == clean.usable_points and not found.road[-len(junk) :].any()
    sure = clean.scores > 0.7
    assert (partners(found, clean.boxes[sure], clean.labels[sure]) >= 0).all()


def test_a_bare_road_gets_an_empty_answer(detect):
    found = detect(street_scan(street=alone()).points)
    assert (found.boxes.shape, found.surface_points.shape) == ((0, 9), (0, 3))
    assert found.road.all() and found.mounting.measured and not len(found.obstacles)


@pytest.mark.parametrize(
    ("points", "cause"),
    [
        (np.zeros((5, 5)), r"\(5, 5\)"),
        (np.empty((0, 4)), "no usable points"),
        (np.zeros(12), r"\(12,\)"),
        ([["a", "b", "c"]], "numbers"),
        ([[1, 2, 3], [1]], "array"),
        (np.broadcast_to(0.0, (5_000_001, 3)), "limit is 5,000,000"),
    ],
)
def test_bad_points_are_refused(detect, points, cause):
    with pytest.raises(MsgridError, match=cause):
        detect(points)


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"min_score": 50}, "from 0 to 1"),
        ({"min_score": float("nan")}, "from 0 to 1"),
        ({"min_score": [0.5, 0.5]}, "one for each of car"),
        ({"min_score": {"boat": 0.5}}, "names 'boat'"),
        ({"up": (0, 0, 0)}, "direction"),
        ({"ego_box": (1, 1, 1, 0, 0, 0)}, "lowest"),
        ({"height": "tall"}, "a number of metres"),
        ({"ego_box_frame": "map"}, "base_link"),
        ({"device": "tpu"}, "unknown device"),
        ({"device": "cuda:99"}, "cuda:99"),
        ({"engine": "steam"}, "unknown engine"),
    ],
)
def test_bad_settings_are_refused(setting, cause):
    with pytest.raises(MsgridError, match=cause):
        Detector(**setting)


def test_a_threshold_only_filters(street):
    detector = Detector(device="cpu", min_score=0)
    everything = detector(street.points)
    detector.min_score = wanted = dict.fromkeys(detector.classes, 0.6) | {
        "car": 0.9,
        "cyclist": 0.7,
    }
    kept = everything.scores >= [wanted[label] for label in everything.labels]
    assert 0 < kept.sum() < len(kept)
    assert np.allclose(detector(street.points).boxes, everything.boxes[kept], atol=1e-3)


@pytest.mark.parametrize(
    "pose",
    [(0.4, 0, 0, 0), (3.5, 0, 15, 0), (1.73, 180, 0, 0), (1.2, -15, 0, 180), (0, 0, 0, 67)],
    ids=["low", "high and pitched", "inverted", "rolled and backwards", "base_link"],
)
def test_any_mounting_gives_the_same_objects_in_the_clouds_frame(street, pose):
    motion = mounting(pose[0], *np.radians(pose[1:]))
    found = Detector(device="cpu")(transform_points(street.points, motion))
    clear = plain_view(street)
    boxes = transform_boxes(street.boxes[clear], motion)
    rows = partners(found, boxes, street.labels[clear])
    assert (rows >= 0).mean() > 0.9
    ups = rotations(found.boxes[rows[rows >= 0]])[:, :, 2] * rotations(boxes[rows >= 0])[:, :, 2]
    assert np.median(ups.sum(axis=1)) > np.cos(np.radians(2))


@pytest.mark.parametrize(
    "sensor",
    [
        Sensor(beams=16, elevation_deg=(-15, 15)),
        Sensor(beams=32, elevation_deg=(-15, 15), height_m=0.4),
        Sensor(beams=128, elevation_deg=(-22, 22), step_deg=0.35, height_m=3.0),
    ],
    ids=["16 beams", "32 beams, low", "128 beams, high"],
)
def test_other_sensors_find_what_they_see_all_round(detect, sensor):
    scan = street_scan(1, sensor=sensor)
    clear = plain_view(scan)
    assert (scan.boxes[clear, 0] < 0).sum() >= 3
    assert (partners(detect(scan.points), scan.boxes[clear], scan.labels[clear]) >= 0).mean() > 0.85


@pytest.mark.parametrize(
    "thing",
    [
        Placed("pedestrian", 0, 1.9),
        Placed("pedestrian", 3.6, 0, 90),
        Placed("van", 0, -3),
        Placed("cyclist", -1, -2.5),
        Placed("truck", 20, 0),
        pytest.param(
            Placed("truck", 15, 0),
            marks=pytest.mark.xfail(reason="its flat back looks like a wall"),
        ),
    ],
    ids=lambda thing: thing.kind,
)
def test_a_neighbour_is_found_and_the_carrier_is_not(detect, thing):
    scan = street_scan(sensor=Sensor(carrier=True), street=alone(thing))
    found = detect(scan.points)
    assert len(found) == 1 and partners(found, scan.boxes, scan.labels).tolist() == [0]


def test_a_crowd_all_round_is_found(detect):
    angles = np.radians(np.arange(0, 360, 6))
    people = [Placed("pedestrian", 11 * np.cos(a), 11 * np.sin(a), 40 * a) for a in angles]
    scan = street_scan(street=alone(*people))
    assert (partners(detect(scan.points), scan.boxes, scan.labels) >= 0).sum() >= 55


@pytest.mark.parametrize(("grade", "bank"), [(14, 0), (-9, 0), (0, 8)])
def test_a_box_tilts_with_the_road_and_keeps_its_heading(detect, grade, bank):
    road = alone(Placed("saloon", 14, 6, 30), grade_deg=grade, hill_m=(6, 70), bank_deg=bank)
    scan = street_scan(sensor=Sensor(beams=96, elevation_deg=(-24, 15), height_m=2.2), street=road)
    found = detect(scan.points)
    (row,) = partners(found, scan.boxes, scan.labels)
    assert row >= 0
    assert np.degrees(found.boxes[row, 6:]) == pytest.approx(np.degrees(scan.boxes[0, 6:]), abs=3)


def test_points_are_generated_on_the_hidden_side(detect):
    scan = street_scan(street=alone(Placed("saloon", 0, 9)))
    seen, generated = (
        to_box_frame(points[contains(scan.boxes, points, 0.1)[0]], scan.boxes[0])
        for points in (scan.points[~scan.road], detect(scan.points).surface_points)
    )
    assert ((seen[:, 1] > 0.5) & (seen[:, 2] < 0)).sum() <= 2
    assert ((generated[:, 1] > 0.5) & (generated[:, 2] < 0)).mean() > 0.06


def test_an_ego_box_removes_what_is_in_it():
    scan = street_scan(street=alone(Placed("van", -6, 0), Placed("car", 12, 0)))
    found = Detector(device="cpu", ego_box=(-9, -1.5, -1.6, 2, 1.5, 1))(scan.points)
    assert len(found) == 1 and found.boxes[0, 0] > 0


def test_without_ground_the_last_mounting_serves(street):
    detector, motion = Detector(device="cpu"), mounting(2.5, np.pi, 0.1)
    scan = street_scan(street=alone(Placed("car", 10, 3)))
    detector(transform_points(scan.points, motion))
    found = detector(transform_points(scan.points[~scan.road], motion))
    assert not found.mounting.measured
    assert partners(found, transform_boxes(scan.boxes, motion), scan.labels).tolist() == [0]


@pytest.mark.parametrize("height", [1.73, 0], ids=["sensor", "base_link"])
def test_a_cloud_that_never_had_ground_still_gives_its_objects(street, height):
    detector, motion = Detector(device="cpu"), mounting(height)
    found = detector(transform_points(street.points[~street.road], motion))
    clear = plain_view(street, within=20)
    assert not found.mounting.measured and found.mounting.height == pytest.approx(height, abs=0.15)
    boxes = transform_boxes(street.boxes[clear], motion)
    assert (partners(found, boxes, street.labels[clear]) >= 0).mean() > 0.9


def test_real_rooms_and_a_real_roof_hold_no_car(data):
    for path in sorted(data.glob("sensors/*.pcd")):
        detector = Detector(device="cpu", height=1.0)  # they show no floor
        assert "car" not in detector(read_scan(path)).labels, path.name
    found = Detector(device="cpu")(read_scan(data / "sensors/nuscenes_hdl32.pcd.bin"))
    assert "car" in found.labels and np.hypot(*found.boxes[:, :2].T).min() > 4


@pytest.mark.parametrize("min_score", [None, {"car": 0.95, "truck": 0.2}, 0.8])
def test_thresholds_only_choose_among_the_boxes(min_score):
    points, detector = street_scan().points, Detector(device="cpu", min_score=min_score)
    every, found = Detector(device="cpu", min_score=0)(points), detector(points)
    wanted = every[every.scores >= [detector.min_score[label] for label in every.labels]]
    assert len(wanted) > 5 and list(found.labels) == list(wanted.labels)
    assert found.boxes == pytest.approx(wanted.boxes, abs=1e-3)
