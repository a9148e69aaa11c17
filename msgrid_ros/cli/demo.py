"""`make demo`: the real node, a drive replayed to it over DDS, and a picture of what came back."""

import statistics
import sys
import time
from collections import Counter, deque
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgrid_ros.cli.drawing import picture, save
from msgrid_ros.detections import Mounting
from msgrid_ros.errors import MsgridError
from msgrid_ros.io.cloud import decode_cloud
from msgrid_ros.io.frames import NS_PER_S, Frame, Source
from msgrid_ros.io.messages import CLOUD, DETECTIONS, installed_type, nanoseconds, read_detections
from msgrid_ros.io.sources import open_source
from msgrid_ros.objects import Objects
from msgrid_ros.ros.available import require_ros
from msgrid_ros.ros.isolation import isolate
from msgrid_ros.synthetic import street_scan

if TYPE_CHECKING:
    from msgrid_ros.ros.session import Session

STREET_SCANS, STREET_RATE_HZ = 30, 10
PICTURES = Path("runs/demo")
PICTURED_TOPICS = {"road_points": CLOUD, "surface_points": CLOUD, "obstacles": DETECTIONS}
KEPT = 50
"""How many of the latest clouds wait for their answers."""
LAST_ANSWER_S = 10.0


def synthetic_street() -> Source:
    frames = []
    for i in range(STREET_SCANS):
        points = street_scan(time=i / STREET_RATE_HZ).points
        stamp = NS_PER_S + i * NS_PER_S // STREET_RATE_HZ
        frames.append(Frame(str(i), stamp, stamp, "lidar", points.view))
    kind = "synthetic street"
    return Source(Path(kind), kind, STREET_SCANS, STREET_RATE_HZ, "lidar", lambda _: iter(frames))


class Demo:
    """Plays a source to the node, and prints a line for each answer."""

    def __init__(self, session: "Session") -> None:
        from msgrid_ros.ros.local import Listener
        from msgrid_ros.ros.replay import Player

        self._session, self._player = session, Player(session)
        node = self._player.node
        self._listener = Listener(node, self._print)
        self._sent: deque[tuple[Frame, float]] = deque(maxlen=KEPT)
        self._latencies_ms: list[float] = []
        self._last: tuple[Frame, Any] | None = None
        self._messages: deque[tuple[str, Any]] = deque(maxlen=3 * len(PICTURED_TOPICS))
        for topic, kind in PICTURED_TOPICS.items():
            node.create_subscription(installed_type(kind), topic, partial(self._keep, topic), 2)

    def run(self, source: Source, process: Any) -> None:
        ready = self._player.heard
        self._session.wait(lambda: ready() or process.poll() is not None)
        count = 0
        if ready():
            print(f"\n{'cloud':>12}  {'latency':>8}  detections")
            for sent in self._player.play(source):
                self._sent.append(sent)
                count += 1
            self._session.wait(lambda: self._settled(count), LAST_ANSWER_S)
        if not self._last:
            raise MsgridError("the node gave no answer")
        print(
            f"\n{len(self._latencies_ms)} of {count} clouds answered. From publishing to receipt: "
            f"median {statistics.median(self._latencies_ms):.0f} ms, "
            f"most {max(self._latencies_ms):.0f} ms."
        )
        print(f"Picture: {self._draw(source, *self._last).absolute()}")

    def _settled(self, count: int) -> bool:
        """Whether the node is done with every cloud, and all that it sent has come."""
        return (
            self._listener.accounted >= count
            and len(self._latencies_ms) >= int(self._listener.values.get("answered", 0))
            and all(map(self._message, PICTURED_TOPICS))
        )

    def _keep(self, topic: str, message: Any) -> None:
        self._messages.append((topic, message))

    def _message(self, topic: str) -> Any:
        """The message on this topic that belongs to the last answer, if it has come."""
        header = self._last[1].header if self._last else None
        return next((c for name, c in self._messages if (name, c.header) == (topic, header)), None)

    def _print(self, answer: Any) -> None:
        now, stamp = time.monotonic(), nanoseconds(answer.header.stamp)
        for frame, sent in reversed(self._sent):
            if frame.stamp == stamp:
                self._last = frame, answer
                self._latencies_ms.append(1000 * (now - sent))
                labels = Counter(read_detections(answer).labels)
                listed = ", ".join(f"{n} {label}" for label, n in sorted(labels.items())) or "none"
                print(f"{frame.name:>12}  {self._latencies_ms[-1]:5.0f} ms  {listed}")
                return

    def _draw(self, source: Source, frame: Frame, answer: Any) -> Path:
        *clouds, obstacles = map(self._message, PICTURED_TOPICS)
        road, surface = (decode_cloud(cloud) if cloud else None for cloud in clouds)
        objects = Objects.joined(*map(read_detections, filter(None, (answer, obstacles))))
        values, mounting = self._listener.values, None
        if "up" in values:
            x, y, z = map(float, values["up"].split())
            mounting = Mounting((x, y, z), float(values["sensor_height_m"]))
        PICTURES.mkdir(parents=True, exist_ok=True)
        path = PICTURES / time.strftime("%Y-%m-%d_%H-%M-%S.png")
        title = f"{source.kind}, cloud {frame.name}"
        save(picture(frame.points(), objects, road, surface, mounting, title), path)
        return path


def demo(path: str | None = None) -> None:
    isolate()
    require_ros()
    from msgrid_ros.ros.local import NODE_COMMAND, running
    from msgrid_ros.ros.session import ros_session

    source = open_source(Path(path).expanduser()) if path else synthetic_street()
    print(f"Starting the node, to play it {source.count} clouds: {source.kind}", flush=True)
    with ros_session() as session, running(*NODE_COMMAND) as process:
        Demo(session).run(source, process)


if __name__ == "__main__":
    try:
        demo(*sys.argv[1:2])
    except (MsgridError, OSError) as error:
        sys.exit(f"error: {error}")
