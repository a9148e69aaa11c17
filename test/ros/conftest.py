import numpy as np
import pytest

from msgrid_ros.synthetic import street_scan

pytest.importorskip("rclpy")


@pytest.fixture(scope="session")
def scan():
    return street_scan()


@pytest.fixture(scope="session")
def street(scan):
    """(N, 4) points, without the far ones, so that the tests are quick."""
    return scan.points[np.linalg.norm(scan.points[:, :2], axis=1) < 40]


@pytest.fixture(scope="session")
def shared_node():
    from ros.harness import detector

    with detector() as client:
        yield client


@pytest.fixture
def node(shared_node):
    """A client of the one node, at default settings, that most tests share."""
    shared_node.answers.clear()
    return shared_node


@pytest.fixture(scope="session")
def plain(shared_node, street):
    """The answer to the street in the plain layout."""
    from ros.harness import cloud

    answer = shared_node.ask(cloud(street))
    assert len(answer.detections) >= 3
    shared_node.answers.clear()
    return answer


@pytest.fixture(scope="session")
def scans(tmp_path_factory, street):
    """A folder of five scan files, each a little shorter than the one before."""
    folder = tmp_path_factory.mktemp("scans")
    for i in range(5):
        street[i:].tofile(folder / f"{i}.bin")
    return folder
