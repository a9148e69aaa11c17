import pytest

from msgrid_ros.synthetic import street_scan


@pytest.fixture(scope="package")
def street():
    return street_scan()
