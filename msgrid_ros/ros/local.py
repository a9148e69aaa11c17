"""A node on this machine alone, and a client for it: for the demo, the benchmarks and the tests."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.node import Node

from msgrid_ros.io.messages import DETECTIONS, installed_type, nanoseconds

NODE_COMMAND = (sys.executable, "-m", "msgrid_ros", "node")
STOP_PATIENCE_S = 30.0


def isolate() -> None:
    """Keep this process and its children on loopback, in a domain apart from any robot's."""
    taken = os.environ.get("ROS_DOMAIN_ID")
    domains = [str(domain) for domain in range(30, 100) if str(domain) != taken]
    for name in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER", "ROS_LOCALHOST_ONLY"):
        os.environ.pop(name, None)
    os.environ["ROS_DOMAIN_ID"] = domains[os.getpid() % len(domains)]
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"


@contextmanager
def running(*command: str, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """A child process, which gets SIGINT at the end of the block."""
    process = subprocess.Popen(command, **options)
    try:
        yield process
    finally:
        process.send_signal(signal.SIGINT)
        try:
            process.wait(STOP_PATIENCE_S)
        finally:
            process.kill()


class Listener:
    """Keeps a detector's newest answer, when each one came, and its newest diagnostics."""

    def __init__(self, node: Node) -> None:
        self.answer: Any = None
        self.arrivals: dict[int, float] = {}
        """Monotonic seconds, by stamp."""
        self.status: Any = None
        self._detector = f"{node.get_namespace().rstrip('/')}/detector"
        node.create_subscription(installed_type(DETECTIONS), "detections", self._on_answer, 100)
        node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 100)

    @property
    def values(self) -> dict[str, str]:
        return {pair.key: pair.value for pair in self.status.values} if self.status else {}

    def _on_answer(self, answer: Any) -> None:
        self.arrivals[nanoseconds(answer.header.stamp)] = time.monotonic()
        self.answer = answer

    def _on_diagnostics(self, report: DiagnosticArray) -> None:
        self.status = next((s for s in report.status if s.name == self._detector), self.status)
