import signal
import sys
from typing import NamedTuple

import pytest

from msgrid_ros.cli.main import main


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def msgrid(capsys, monkeypatch, tmp_path):
    """Runs the command in this process, in an empty folder. A traceback fails the test."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["msgrid", *map(str, arguments)])
        with pytest.raises(SystemExit) as end:
            main()
        out, err = capsys.readouterr()
        code = end.value.code or 0
        return Result(1, out, err + code) if isinstance(code, str) else Result(code, out, err)

    handlers = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGHUP)}
    yield run
    for number, handler in handlers.items():
        signal.signal(number, handler)


@pytest.fixture(scope="session")
def street():
    from msgrid_ros.synthetic import street_scan

    return street_scan()


@pytest.fixture(scope="session")
def expected(street):
    """What the Python interface finds in the street."""
    from msgrid_ros import Detector

    found = Detector()(street.points)
    assert "car" in found.labels
    return found
