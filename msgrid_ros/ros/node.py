"""The detector as a lifecycle node.

Two threads share the work. The executor's takes clouds, and serves parameters and diagnostics.
The worker's runs the detector on the newest cloud; one that a newer cloud overtakes is dropped.
"""

import gc
import os
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TYPE_CHECKING, Any

from lifecycle_msgs.srv import ChangeState
from rclpy.clock import Clock, ClockType
from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from msgrid_ros.errors import MsgridError
from msgrid_ros.io.cloud import decode_cloud
from msgrid_ros.ros.health import ERROR, STALE, Health
from msgrid_ros.ros.inbox import Inbox
from msgrid_ros.ros.outputs import Outputs, moved
from msgrid_ros.ros.parameters import Parameters
from msgrid_ros.ros.session import POLL_S, Session, cloud_topics, make_room_for_clouds, ros_session
from msgrid_ros.ros.transforms import TargetFrame

if TYPE_CHECKING:
    from msgrid_ros.detector import Detector

REPORT_PERIOD_S = 1.0
EXIT_PATIENCE_S = 2.0
"""How long the end of the process waits for the worker."""
SUCCESS, FAILURE = TransitionCallbackReturn.SUCCESS, TransitionCallbackReturn.FAILURE


class DetectorNode(LifecycleNode):
    """Configuring loads the weights and warms the kernels up; activating subscribes to `points`."""

    def __init__(self, session: Session) -> None:
        super().__init__("detector")
        session.executor.add_node(self)
        self._session = session
        self._detector: Detector | None = None
        self._default_scores: dict[str, float] = {}
        self._target: TargetFrame | None = None
        self._inbox: Inbox | None = None
        self._last_arrival = 0.0
        self._waiting: tuple[PointCloud2, float] | None = None
        self._waiting_lock = threading.Lock()
        self._worker = ThreadPoolExecutor(1, "detector")
        self.fault = ""
        """Why the last transition failed."""
        self.settings = Parameters(self, configured=lambda: self._detector is not None)
        self._outputs = Outputs(self)
        self._health = Health(self)
        # A steady clock, so that reports go on when simulated time stands still.
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self.create_timer(REPORT_PERIOD_S, self._report, clock=steady)
        _refuse_impossible_transitions(self)

    # A cloud's way through the node.

    def _receive(self, cloud: PointCloud2) -> None:
        self._last_arrival = time.monotonic()
        self._health.count("received")
        with self._waiting_lock:
            overtaken, self._waiting = self._waiting, (cloud, self._last_arrival)
        if overtaken:
            self._health.count("dropped")
        else:
            self._worker.submit(self._answer_newest)

    def _answer_newest(self) -> None:
        """On the worker. A failure gets no answer, since an empty one would claim a clear road."""
        with self._waiting_lock:
            waiting, self._waiting = self._waiting, None
        assert waiting and self._detector
        cloud, arrival = waiting
        outcome = "bad"
        try:
            points = decode_cloud(cloud)
            outcome, start = "failed", time.monotonic()
            self._detector.min_score = self.settings.min_scores(self._default_scores)
            found = self._detector(points)
            detector_ms = 1000 * (time.monotonic() - start)
            header, transform = cloud.header, None
            if self._target:
                outcome = "untransformed"
                transform = self._target.look_up(header)
                header = Header(stamp=header.stamp, frame_id=self._target.name)
                outcome, found = "failed", moved(found, transform)
            self._outputs.publish_detections(header, found)
            latency_ms = 1000 * (time.monotonic() - arrival)
            self._outputs.publish_optional(header, found, points, transform)
            self._health.answered(found, detector_ms, latency_ms)
        except Exception as error:  # nothing that arrives may stop the node
            self._health.unanswered(outcome, _describe(error))

    def _report(self) -> None:
        state = "active" if self._inbox else "inactive" if self._detector else "unconfigured"
        facts = {"state": state}
        if self.fault:
            self._health.problem(ERROR, self.fault)
        if self._detector:
            facts |= {"device": str(self._detector.device), "engine": str(self._detector.engine)}
        if self._inbox:
            facts["publisher_reliability"] = "reliable" if self._inbox.reliable else "best_effort"
            if self._inbox.deaf:
                self._health.problem(
                    ERROR, "a publisher is best-effort, but qos_overrides demands reliable clouds"
                )
            silence = time.monotonic() - self._last_arrival
            if silence > self.settings["stale_after_s"]:
                self._health.problem(
                    STALE,
                    f"no cloud on {self._inbox.topic} for {silence:.0f} s. "
                    f"PointCloud2 topics: {', '.join(cloud_topics(self)) or 'none'}",
                )
        topic = self.resolve_topic_name("points")
        self._health.report(topic, self.settings["warn_latency_ms"], facts)

    # The lifecycle.

    def on_configure(self, state: Any) -> Any:
        return self._attempt(self._configure)

    def on_activate(self, state: Any) -> Any:
        return self._attempt(self._activate)

    def on_deactivate(self, state: Any) -> Any:
        if self._inbox:
            self._inbox.close()
            self._inbox = None
            self._worker.submit(self._outputs.clear_markers).result()  # after the last answer
        return SUCCESS

    def on_cleanup(self, state: Any) -> Any:
        self.on_deactivate(state)
        if self._target:
            self._target.close()
        self._detector = self._target = None
        gc.unfreeze()
        return SUCCESS

    on_shutdown = on_error = on_cleanup

    def finish(self) -> bool:
        """Let the worker end its job. False if it is stuck in a long one, such as compiling."""
        last = self._worker.submit(self._outputs.clear_markers)
        return bool(wait([last], EXIT_PATIENCE_S).done)

    def _attempt(self, transition: Callable[[], None]) -> Any:
        try:
            transition()
        except Exception as error:  # rclpy would swallow it
            self.fault = _describe(error)
            return FAILURE
        self.fault = ""
        return SUCCESS

    def _configure(self) -> None:
        if self._target:  # left by a failed attempt
            self._target.close()
        frame = self.settings["target_frame"]
        self._target = TargetFrame(self, frame) if frame else None
        self.get_logger().info("loading; the first start compiles kernels, which can take minutes")
        loading = self._worker.submit(_load, self.settings.detector_arguments())
        while not wait([loading], POLL_S).done:
            if self._session.stopped:
                raise MsgridError("stopped while loading")
        detector = loading.result()
        self.settings.declare_classes(detector.classes)
        self._detector, self._default_scores = detector, dict(detector.min_score)
        gc.freeze()  # or full collections, which walk all of torch, would delay some answers

    def _activate(self) -> None:
        assert self._detector
        self._last_arrival = time.monotonic()
        self._inbox = Inbox(self, "points", self._receive, lambda n: self._health.count("lost", n))
        self.settings.warn_of_unknown()
        self.get_logger().info(f"ready on {self._detector.device}: reading {self._inbox.topic}")


def _load(arguments: dict[str, Any]) -> "Detector":
    """On the worker, since thread pools and CUDA's state belong to the thread that made them."""
    from msgrid_ros.detector import Detector

    detector = Detector(**arguments)
    detector.warm_up()
    return detector


def _describe(error: Exception) -> str:
    return str(error) if isinstance(error, MsgridError) else f"{type(error).__name__}: {error}"


def _refuse_impossible_transitions(node: LifecycleNode) -> None:
    """rclpy raises out of the executor when asked, say, to activate an active node."""
    service = next(service for service in node.services if service.srv_type is ChangeState)
    change_state = service.callback

    def guarded(request: Any, response: Any) -> Any:
        try:
            return change_state(request, response)
        except RuntimeError:
            return ChangeState.Response(success=False)

    service.callback = guarded


def run(arguments: Sequence[str]) -> None:
    """Run the node until SIGINT or SIGTERM."""
    make_room_for_clouds()
    with ros_session(arguments) as session:
        node = DetectorNode(session)
        if node.settings["autostart"]:
            started = node.trigger_configure() == SUCCESS and node.trigger_activate() == SUCCESS
            if not started and not session.stopped:
                raise MsgridError(node.fault)
        while not session.stopped:
            session.executor.spin_once()  # the node's timers end each wait
        finished = node.finish()
    if not finished:
        os._exit(0)  # Python would wait for the worker
