import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from msgrid_ros.boxes import quaternions, rotations, transform_boxes

angle = st.floats(-7, 7) | st.sampled_from([0, np.pi / 2, -np.pi / 2, np.pi])
angles = st.tuples(angle, angle, angle)


@given(angles, angles)
def test_boxes_turn_as_in_scipy_even_when_they_end_up_vertical(own, turn):
    boxes, transform = np.array([(1, 2, 3, 4, 2, 1, *own)], float), np.eye(4)
    np.testing.assert_allclose(
        rotations(boxes)[0], Rotation.from_euler("xyz", own).as_matrix(), atol=1e-12
    )
    turned = Rotation.from_quat(quaternions(boxes)).as_matrix()
    np.testing.assert_allclose(turned, rotations(boxes), atol=1e-12)
    transform[:3, :3] = Rotation.from_euler("xyz", turn).as_matrix()
    moved = transform_boxes(boxes, transform)
    np.testing.assert_allclose(rotations(moved), transform[:3, :3] @ rotations(boxes), atol=1e-9)


def test_no_boxes():
    assert transform_boxes(np.empty((0, 9)), np.eye(4)).shape == (0, 9)
