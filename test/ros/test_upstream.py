"""Against ROS packages that have no wheel. Each test skips where its package is not installed."""

import numpy as np
import pytest
from geometry_msgs.msg import TransformStamped
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from msgrid_ros.boxes import corners, rotations
from msgrid_ros.io.cloud import decode_cloud
from msgrid_ros.io.messages import geometry, installed_type, pose_messages
from ros.harness import boxes, cloud, detector
from ros.test_clouds import LAYOUTS, laid_out


@pytest.mark.parametrize("name", LAYOUTS)
def test_clouds_decode_as_sensor_msgs_py_reads_them(street, name):
    oracle = pytest.importorskip("sensor_msgs_py.point_cloud2")
    message = laid_out(street, *LAYOUTS[name], rows=16)
    records = oracle.read_points(message)
    names = {name.lower(): name for name in records.dtype.names}
    wanted = [*"xyz", *[name for name in ("intensity", "i", "reflectivity") if name in names][:1]]
    expected = np.stack([records[names[name]] for name in wanted], axis=1).astype(np.float32)
    np.testing.assert_array_equal(decode_cloud(message), expected)


def test_sensor_msgs_py_reads_our_clouds(street):
    oracle = pytest.importorskip("sensor_msgs_py.point_cloud2")
    np.testing.assert_array_equal(oracle.read_points_numpy(cloud(street)), street)


def test_orientations_are_those_of_tf_transformations():
    oracle = pytest.importorskip("tf_transformations")

    @given(st.tuples(*[st.floats(-np.pi, np.pi)] * 3))
    def agree(angles):
        box = np.array([[0, 0, 0, 1, 1, 1, *angles]])
        turn = pose_messages(installed_type, box)[0].orientation
        expected = oracle.quaternion_from_euler(*angles)
        assert abs(np.dot([turn.x, turn.y, turn.z, turn.w], expected)) == pytest.approx(1)
        np.testing.assert_allclose(
            rotations(box)[0], oracle.euler_matrix(*angles)[:3, :3], atol=1e-9
        )

    agree()


def test_target_frame(street, plain):
    tf2_ros = pytest.importorskip("tf2_ros")
    turn = Rotation.from_euler("xyz", [0.1, -0.2, 2.0])

    def send_pose(seconds, x):
        pose = TransformStamped(child_frame_id="roof")
        pose.header.frame_id, pose.header.stamp.sec = "map", seconds
        pose.transform.translation = geometry(installed_type, "Vector3", (x, 2, 3))
        pose.transform.rotation = geometry(installed_type, "Quaternion", turn.as_quat())
        broadcaster.sendTransform(pose)

    def between_poses(seconds):
        send_pose(seconds - 1, 10)
        send_pose(seconds + 1, 20)
        message = cloud(street, "roof")
        message.header.stamp.sec, message.header.stamp.nanosec = seconds, 0
        return message

    with detector("target_frame:=map") as node, node.listening("road_points") as roads:
        node.publisher.publish(cloud(street, "roof"))
        node.wait(lambda: node.status_says("no transform from 'roof' to 'map'"))
        assert not node.answers
        assert node.totals()["untransformed"] == 1

        broadcaster = tf2_ros.TransformBroadcaster(node.node)
        for seconds in (5000, 100):  # the second time, as when a bag loops
            answered = lambda s=seconds: [a for a in node.answers if a.header.stamp.sec == s]  # noqa: E731
            answer = node.insist(lambda s=seconds: between_poses(s), answered)[0]
            assert {answer.header.frame_id, answer.detections[0].header.frame_id} == {"map"}
            expected = turn.apply(corners(boxes(plain)).reshape(-1, 3)) + np.array([15, 2, 3])
            np.testing.assert_allclose(corners(boxes(answer)).reshape(-1, 3), expected, atol=1e-3)
        road = node.wait(lambda: roads)[0]
    assert road.header.frame_id == "map"
    back = turn.inv().apply(decode_cloud(road)[:, :3] - [15, 2, 3])
    assert np.linalg.norm(street[:, :3] - back[0], axis=1).min() < 1e-3
