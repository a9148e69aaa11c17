"""Drops near the sensor are left out, and thin things among them are not."""

import numpy as np
import pytest

from bare_street import detect, reported
from msgrid_ros.synthetic import Sensor, Street, street_scan


def with_rain(points, share):
    """Most drops return from within a few metres."""
    rng, ranges = np.random.default_rng(0), np.linalg.norm(points[:, :3], axis=1)
    ends = 0.8 + rng.exponential(4, len(points))
    drops = (rng.random(len(points)) < share) & (ends < ranges)
    return points[:, :3] * np.where(drops, ends / ranges, 1)[:, None].astype(np.float32), drops


@pytest.mark.parametrize(
    "sensor", [Sensor(32, (-30, 10), step_deg=0.33), Sensor(64, (-22, 22), step_deg=0.35)]
)
def test_a_coarse_sensor_in_the_open_is_not_taken_for_a_downsampled_one(sensor):
    for seed in range(6):
        scan = street_scan(seed, seed / 3, sensor=sensor, street=Street(0, traffic=False))
        points, drops = with_rain(scan.points, 0.02)
        lane = drops & (np.abs(points[:, 1]) < 2.5)
        assert detect(points).occupied[lane].mean() < 0.1


@pytest.mark.parametrize("rain", [0, 0.01])
@pytest.mark.parametrize("x", [8, 18])
def test_a_pipe_that_points_at_the_sensor_is_no_row_of_drops(x, rain):
    things = street_scan(street=Street(0, traffic=False)).points
    pipe = np.linspace((x, 0.3, -0.7), (x + 2, 0.7, -0.5), 9, dtype=np.float32)
    points = np.vstack((with_rain(things, rain)[0], pipe))
    assert reported(detect(points), pipe) > 0.8
