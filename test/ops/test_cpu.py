import pytest

from msgrid_ros.ops import cpu
from ops import cases


@pytest.mark.parametrize("name", cases.CASES)
def test_kernel_matches_its_definition(name):
    cases.check(cpu, name)
