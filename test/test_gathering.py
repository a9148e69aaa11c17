import pytest
from hypothesis import given
from hypothesis import strategies as st

from msgrid_ros.gathering import Gatherer
from msgrid_ros.io.frames import Frame

MS = 1_000_000
TOPICS = ("/a", "/b", "/c")


def drive(phases=(0, 0, 0), periods=(100, 100, 100), seconds=3):
    """Each cloud's time in milliseconds and its topic, in order."""
    sensors = zip(TOPICS, phases, periods, strict=True)
    return sorted(
        (1000 + phase + t, topic)
        for topic, phase, period in sensors
        for t in range(0, seconds * 1000, period)
    )


def gather(clouds, gatherer=None, stamped=True):
    gatherer = gatherer or Gatherer(TOPICS)
    frames = (Frame("", t * MS, t * MS * stamped, "", None, topic=topic) for t, topic in clouds)
    return list(filter(None, map(gatherer.add, frames)))


def spread_ms(moment):
    return (moment.frames[-1].time - moment.frames[0].time) // MS


@given(st.tuples(*[st.integers(0, 99)] * 3), st.integers(0, 2), st.booleans())
def test_moments_are_whole_and_as_tight_as_the_sensors_allow(phases, late_start, stamped):
    gatherer, clouds = Gatherer(TOPICS), drive(phases)[late_start:]
    moments = gather(clouds, gatherer, stamped)
    tightest = min(max((phase - first) % 100 for phase in phases) for first in phases)
    assert len(moments) >= 28 and not any(moment.absences for moment in moments)
    assert all(spread_ms(moment) <= tightest + 10 for moment in moments[2:])
    rest = gatherer.flush()
    assert 3 * len(moments) + gatherer.dropped + (len(rest.frames) if rest else 0) == len(clouds)


def test_sensors_of_different_rates_give_the_slowest_ones_rate():
    moments = gather(drive((0, 10, 20), (200, 100, 50)))
    assert len(moments) == 15 and not any(moment.absences for moment in moments)


@given(st.sampled_from([50, 100, 200]))
def test_a_silent_sensor_is_named_within_half_a_second_and_welcomed_back(period):
    clouds = drive(periods=[period] * 3)
    moments = gather((t, topic) for t, topic in clouds if topic != "/b" or not 2000 < t < 3000)
    lacking = [moment for moment in moments if moment.absences]
    assert lacking[0].frames[-1].time <= 2500 * MS and "lacks /b" in lacking[0].absences[0]
    assert {frame.topic for frame in lacking[-1].frames} == {"/a", "/c"}
    assert len(lacking) >= 500 // period and not moments[-1].absences


def test_a_sensor_that_never_starts_or_has_another_clock_is_named():
    clouds = drive()
    absent = gather(cloud for cloud in clouds if cloud[1] != "/b")
    assert absent[-1].absences == ("the answer lacks /b: it has sent no cloud",)
    behind = gather((t + 37_000 * (topic != "/b"), topic) for t, topic in clouds)
    assert len(behind) >= 29 and "/b: its newest stamp is 37.0 s behind" in behind[-1].absences[0]


@pytest.mark.parametrize("dead", [(), ("/d",)], ids=["all send", "one never does"])
def test_a_sensor_whose_clock_is_ahead_displaces_no_other_even_after_a_pause(dead):
    gatherer = Gatherer(TOPICS + dead)
    frames = (
        Frame("", t * MS, (t + 37_000 * (topic == "/a")) * MS, "", None, topic=topic)
        for t, topic in drive((0, 10, 20), seconds=4)
        if not 3000 <= t < 3500
    )
    moments = [m for m in map(gatherer.add, frames) if m and m.frames[0].time > 1300 * MS]
    assert len(moments) >= 30 and "/a: its newest stamp is 37.0 s ahead" in moments[-1].absences[0]
    assert all("/a" not in [frame.topic for frame in moment.frames] for moment in moments)


def test_the_last_sensor_goes_on_when_most_fall_silent():
    moments = gather((t, topic) for t, topic in drive() if topic == "/c" or t < 2000)
    assert len(moments) >= 27 and len(moments[-1].absences) == 2


def test_a_bag_that_loops():
    moments = gather(drive() * 2)
    assert len(moments) == 60 and not any(map(spread_ms, moments))


def test_a_sensor_whose_stamp_freezes_takes_no_other_with_it():
    moments = gather((min(t, 2000) if topic == "/b" else t, topic) for t, topic in drive())
    assert len(moments) >= 28 and [frame.topic for frame in moments[-1].frames] == ["/a", "/c"]
    assert moments[-1].absences == (
        "the answer lacks /b: its newest stamp is 1.9 s behind the others",
    )


def test_one_sensor_is_answered_whatever_its_stamps():
    assert len(gather([(t, "/a") for t in (5, 5, 5, 900, 3)], Gatherer(["/a"]))) == 5
