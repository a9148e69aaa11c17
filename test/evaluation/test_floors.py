"""The shipped weights must stay good at every class, on real scans that they never learned from."""

import pytest

from msgrid_ros import Detector
from msgrid_ros.io.kitti_layout import list_frames
from msgrid_training.evaluation import LOW_SCORE, Limits, compare, score
from msgrid_training.evaluation.trials import run_trials

CENTRE_AP_FLOORS = {"car": 90, "large": 24, "pedestrian": 68, "rider": 85}
"""A few points under the measured figures. Raise them with better weights."""
CAR_3D_AP_FLOOR = 80


@pytest.fixture(scope="module")
def scores(data):
    trials = run_trials(Detector(min_score=LOW_SCORE), list_frames(data / "kitti", "val_subset"))
    return score(compare(trials, Limits(range_m=50, min_points=5)), groups=True)


@pytest.mark.parametrize("group", CENTRE_AP_FLOORS)
def test_each_class_is_found(scores, group):
    assert scores.centre[group].ap > CENTRE_AP_FLOORS[group]


def test_the_boxes_of_cars_fit(scores):
    assert scores.summary()["3d/car/moderate"] > CAR_3D_AP_FLOOR
