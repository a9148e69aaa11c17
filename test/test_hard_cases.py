"""What the shipped weights must get right, though it is easy to get wrong."""

from functools import partial

import numpy as np
import pytest

from benchmarks import hard_cases
from msgrid_ros import Detector
from msgrid_ros.classes import object_class
from msgrid_ros.io.scans import read_scan
from msgrid_ros.model.weights import load
from msgrid_ros.synthetic import Placed, Sensor, Street, shapes, street_scan
from msgrid_ros.synthetic.varied import people, vehicles

FLOORS = {
    "children of 1.1 m": 0.45,
    "seated people": 0.25,
    "people 2 m from a low sensor": 1.0,
    "close trucks": 0.75,
    "found again with 10 cm of noise": 0.85,
    "found again when downsampled to 0.3 m": 0.87,
}
"""Shares of right answers, a little under the measured ones. Raise them with better weights."""
WIDE = Sensor(beams=40, elevation_deg=(-25, 15))


@pytest.fixture(scope="module")
def detector():
    return partial(Detector, load().network, "cpu")


@pytest.mark.parametrize("case", FLOORS)
def test_a_hard_case_holds(detector, data, case):
    assert np.mean(hard_cases.run_case(hard_cases.CASES[case], detector, data)) >= FLOORS[case]


def test_a_real_wall_is_no_truck(detector, data):
    found = detector()(read_scan(data / "cases/scans/hdl32_wall.pcd"))
    assert len(found.obstacles) and not {"truck", "bus"} & set(found.labels)


@pytest.mark.parametrize(
    ("make", "label", "place"),
    [
        (vehicles.bus, "bus", (1, 4)),
        (vehicles.bus, "bus", (18, -4)),
        (vehicles.light_truck, "truck", (9, 4)),
        (vehicles.heavy_truck, "truck", (-2, -4)),
        (people.motorcyclist, "motorcyclist", (8, 3)),
        (people.seated_or_crouching, "pedestrian", (6, 2)),
    ],
)
def test_a_shape_gets_its_class(detector, monkeypatch, make, label, place):
    """Training had shapes from the same makers, but not these."""

    def centred():
        solids, shift = make(np.random.default_rng(12345)), np.eye(4)
        corners = np.vstack([solid.corners for solid in solids])
        shift[:2, 3] = -(corners.min(axis=0) + corners.max(axis=0))[:2] / 2
        return [solid.moved(shift, np.linalg.inv(shift)) for solid in solids]

    monkeypatch.setitem(shapes.KINDS, make.__name__, (centred, label))
    street = Street(0.0, traffic=False, scenery=False, objects=(Placed(make.__name__, *place),))
    found = detector()(street_scan(sensor=WIDE, street=street).points)
    assert found.labels.tolist() == [label]
    assert np.hypot(*found.boxes[0, :2] - place) < object_class(label).size_m[0] / 4


def test_a_car_is_found_at_100_m(detector):
    street = Street(0.0, traffic=False, scenery=False, objects=(Placed("van", 100, 3, 30),))
    sensor = Sensor(128, (-15, 10), step_deg=0.1, azimuth_deg=(-60, 60), max_range_m=120)
    found = detector()(street_scan(sensor=sensor, street=street).points)
    assert found.labels.tolist() == ["car"] and found.boxes[0, 0] == pytest.approx(100, abs=1)
