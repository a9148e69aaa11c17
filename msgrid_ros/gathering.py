"""Sorts the clouds of several sensors into moments, by their stamps."""

from collections import defaultdict, deque
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from msgrid_ros.io.frames import NS_PER_S, Frame

SILENCE_NS = NS_PER_S // 4
"""A sensor that is this far behind the others, and has missed a cloud, is no longer waited for."""
_RECENT_CLOUDS = 4
"""To one sensor, another still sends if it has done so within this many of its own clouds."""


class Gathered(NamedTuple):
    """The clouds of one moment, earliest first."""

    frames: tuple[Frame, ...]
    absences: tuple[str, ...] = ()
    """A sentence for each sensor that has no cloud among them."""


class Gatherer:
    """Takes clouds as they come, and gives a moment once every live sensor has one in it."""

    def __init__(self, topics: Iterable[str]) -> None:
        self.topics = tuple(topics)
        self.dropped = 0
        """How many clouds were left out, because a later one fitted the others better."""
        self._waiting: dict[str, Frame] = {}
        self._latest: dict[str, int] = {}
        self._arrivals = defaultdict[str, deque[int]](lambda: deque(maxlen=_RECENT_CLOUDS))
        self._periods: dict[str, int] = {}
        self._start: int | None = None

    def add(self, frame: Frame) -> Gathered | None:
        topic, stamp = frame.topic, _stamp(frame)
        if self._start is None or stamp < self._latest.get(topic, -1):  # as when a bag loops
            self.drop_waiting()
            self._latest, self._start = {}, stamp
        if step := stamp - self._latest.get(topic, stamp):
            # A gap is not the period, so the estimate grows only slowly.
            self._periods[topic] = min(step, self._periods.get(topic, step) * 5 // 4)
        self.dropped += topic in self._waiting
        self._waiting[topic], self._latest[topic] = frame, stamp
        self._start = min(self._start, stamp)
        self._arrivals[topic].append(frame.time)
        if self._is_ahead(topic):
            self.dropped += bool(self._waiting.pop(topic))
            return None
        live = [topic for topic in self.topics if not self._silent(topic)]
        if all(topic in self._waiting for topic in live) and not self._tighter_soon(live):
            return self.flush()
        return None

    def flush(self) -> Gathered | None:
        """The clouds that are waiting, as at the end of a recording."""
        frames = [frame for topic, frame in self._waiting.items() if not self._silent(topic)]
        self.dropped += len(self._waiting) - len(frames)
        self._waiting = {}
        if not frames:
            return None
        absent = (topic for topic in self.topics if all(f.topic != topic for f in frames))
        return Gathered(tuple(sorted(frames, key=_stamp)), tuple(map(self._absence, absent)))

    def drop_waiting(self) -> int:
        """Returns how many clouds were waiting."""
        count, self._waiting = len(self._waiting), {}
        self.dropped += count
        return count

    def _is_ahead(self, topic: str) -> bool:
        """Whether most sensors that still send clouds have a clock that is far behind its own."""
        if topic not in self._latest:
            return False
        offsets = {
            other: stamp - self._arrivals[other][-1]
            for other, stamp in self._latest.items()
            if other == topic or self._arrivals[other][-1] >= self._arrivals[topic][0]
        }
        behind = [
            min(offsets[topic] - offset, self._latest[topic] - self._latest[other])
            > self._patience(other)
            for other, offset in offsets.items()
        ]
        return 2 * sum(behind) > len(behind)

    def _patience(self, topic: str) -> int:
        return max(SILENCE_NS, self._periods.get(topic, 0) * 3 // 2)

    def _lag(self, topic: str) -> int:
        now = max(stamp for other, stamp in self._latest.items() if not self._is_ahead(other))
        return now - self._latest.get(topic, self._start or 0)

    def _silent(self, topic: str) -> bool:
        return self._is_ahead(topic) or self._lag(topic) > self._patience(topic)

    def _tighter_soon(self, live: list[str]) -> bool:
        """Whether the earliest sensors' next clouds will be clearly nearer in time to the rest."""
        order = sorted(live, key=self._latest.__getitem__)
        first, last = self._latest[order[0]], self._latest[order[-1]]
        end = last
        for early, topic in pairwise(order):
            period = self._periods.get(early, SILENCE_NS)
            end = max(end, self._latest[early] + period)
            if end - self._latest[topic] < last - first - period // 10:
                return True
        return False

    def _absence(self, topic: str) -> str:
        cause = "it has sent no cloud"
        if topic in self._latest:
            lag = self._lag(topic) / NS_PER_S
            side = "behind" if lag >= 0 else "ahead of"
            cause = f"its newest stamp is {abs(lag):.1f} s {side} the others"
        return f"the answer lacks {topic}: {cause}"


def _stamp(frame: Frame) -> int:
    """Some drivers leave the stamp at zero."""
    return frame.stamp or frame.time
