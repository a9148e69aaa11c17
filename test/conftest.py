import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    """The folder of real data, laid out as docs/development.md describes."""
    if not os.environ.get("MSGRID_DATA"):
        pytest.skip("needs real data: set MSGRID_DATA")
    return Path(os.environ["MSGRID_DATA"])
