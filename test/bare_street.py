"""Bare streets with a few things in them, and what the answer says of those."""

from msgrid_ros import Detector, Objects
from msgrid_ros.boxes import contains
from msgrid_ros.model.weights import DEFAULT_WEIGHTS, load
from msgrid_ros.synthetic import Sensor, Street, street_scan

NETWORK = load(DEFAULT_WEIGHTS).network
ROOF, SPARSE = Sensor(), Sensor(16, (-15, 15), step_deg=0.2, height_m=1.0)


def detect(points, **settings):
    return Detector(NETWORK, "cpu", **settings)(points)


def scan_of(*objects, sensor=ROOF, **street):
    street = Street(grade_deg=0, traffic=False, scenery=False, objects=objects, **street)
    return street_scan(sensor=sensor, street=street)


def reported(found, points):
    """The share of the points that lie at a named box or an obstacle."""
    return contains(Objects.joined(found, found.obstacles).boxes, points, 0.3).any(axis=0).mean()


def standing(scan, sensor=ROOF):
    return ~scan.road & (scan.points[:, 2] > 0.25 - sensor.height_m)
