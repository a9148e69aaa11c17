import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from msgrid_ros.detections import Mounting
from msgrid_ros.road import heights, survey
from msgrid_ros.synthetic import Sensor, street_scan

BAND = (0.15, 3.15)


def test_the_previous_mounting_does_not_matter_when_there_is_ground(street):
    first = survey(street.points, BAND)
    again = survey(street.points, BAND, Mounting((1.0, 0.0, 0.0), 3.0, measured=True))
    assert again.mounting == first.mounting
    np.testing.assert_array_equal(again.points, first.points)


def test_order_does_not_matter(street):
    order = np.random.default_rng(0).permutation(len(street.points))
    plain, shuffled = survey(street.points, (-99, 99)), survey(street.points[order], (-99, 99))
    assert shuffled.mounting == plain.mounting
    np.testing.assert_allclose(shuffled.points, plain.points[order], atol=1e-3)


def test_junk_is_ignored(street):
    junk = np.array([(np.nan, 1, 1), (1, np.inf, 1), (0, 0, 0), (3e38, 3e38, 0), (5, 0, -1e9)])
    points = np.vstack((np.tile(junk, (9000, 1)), street.points[:, :3])).astype(np.float32)
    plain, dirty = survey(street.points, BAND), survey(points, BAND)
    assert (dirty.mounting, dirty.usable) == (plain.mounting, plain.usable)
    assert not dirty.road[:45000].any()
    np.testing.assert_allclose(dirty.points[:, :6], plain.points[:, :6], atol=1e-3)
    assert not dirty.points[:, 6].any()


def test_input_may_be_read_only_or_strided_and_intensity_not_finite(street):
    points = np.asfortranarray(street.points)
    points[:, 3] = np.nan
    points.flags.writeable = False
    ground = survey(points, BAND)
    assert (ground.road == survey(street.points, BAND).road).all()
    assert not ground.points[:, 6].any()


def test_ego_box_removes_the_carrier():
    points = street_scan(sensor=Sensor(carrier=True)).points
    box = (-2, -1, -1.5, 2.7, 1, 0)
    own = ((points[:, :3] >= box[:3]) & (points[:, :3] <= box[3:])).all(axis=1)
    ground = survey(points, BAND, ego_box=box)
    assert own.sum() > 1000 and ground.usable == (~own).sum()
    assert np.hypot(*ground.points[:, :2].T).min() > 2


@pytest.mark.parametrize("count", [0, 1, 5000])
def test_no_points_or_all_in_one_place(count):
    ground = survey(np.tile(np.float32((5, 1, -0.5)), (count, 1)), BAND)
    assert ground.mounting == Mounting() and ground.usable == count
    assert ground.points.shape == (count, 7) and ground.road.shape == (count,)


@given(
    arrays(np.float32, (30, 4), elements=st.floats(width=32)),
    st.lists(st.sampled_from([0, 1e-20, 0.05, 3, 40]), min_size=3, max_size=3),
    st.sampled_from([0, -1.5, 8]),
)
def test_any_numbers_give_a_finite_answer(odd, spread, level):
    blob = np.random.default_rng(0).normal((0, 0, level, 0), (*spread, 1), (2000, 4))
    ground = survey(np.vstack((odd, blob.astype(np.float32))), (-np.inf, np.inf))
    assert len(ground.points) == ground.usable == np.isfinite(ground.levelled[3]).sum()
    assert np.isfinite(ground.points).all() and np.isfinite(ground.surface.nodes).all()
    assert np.linalg.norm(ground.mounting.up) == pytest.approx(1)


def test_the_number_of_threads_changes_nothing(street, monkeypatch):
    results = []
    for parts in (1, 5):
        monkeypatch.setattr(heights, "workers", lambda _, n=parts: n)
        results.append(survey(street.points, BAND))
    one, many = results
    assert (one.mounting, one.usable) == (many.mounting, many.usable)
    np.testing.assert_array_equal(one.points, many.points)
    np.testing.assert_array_equal(one.road, many.road)
