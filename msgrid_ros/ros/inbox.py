"""A subscription to clouds that suits whoever publishes them.

A reliable subscription cannot hear a best-effort driver, and a best-effort one loses large clouds.
So there is always a reliable one, and a best-effort one besides while some publisher needs it.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.qos_overriding_options import QoSOverridingOptions
from rclpy.subscription import SubscriptionEventCallbacks
from sensor_msgs.msg import PointCloud2

from msgrid_ros.errors import MsgridError

DEPTH = 20
"""Clouds are taken at once, and dropped later if at all. This only has to hold a burst."""
MATCH_PERIOD_S = 0.1
TWIN_WINDOW_S = 1.0
"""How far apart the two subscriptions may deliver one cloud."""


def with_overrides(create: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Create a publisher or subscription that obeys the standard `qos_overrides.*` parameters."""
    overrides = QoSOverridingOptions.with_default_policies()
    try:
        return create(*arguments, qos_overriding_options=overrides, **options)
    except RuntimeError as error:
        raise MsgridError(str(error)) from None


class Inbox:
    """Calls `on_cloud` once for each cloud, and `on_lost` with counts that the middleware lost."""

    def __init__(
        self,
        node: Node,
        topic: str,
        on_cloud: Callable[[PointCloud2], None],
        on_lost: Callable[[int], None] = lambda count: None,
    ) -> None:
        self._node, self._topic, self._on_cloud, self._on_lost = node, topic, on_cloud, on_lost
        self._awaiting_twin: list[tuple[Any, float]] = []
        self._reliable = with_overrides(self._subscribe, ReliabilityPolicy.RELIABLE)
        self._best_effort = None
        self.topic: str = self._reliable.topic_name
        self.publishers: list[Any] = []
        # The user has the last word, and rclpy has no public way to ask whether they spoke.
        chosen = f"qos_overrides.{self.topic}.subscription.reliability"
        self._automatic = chosen not in node._parameter_overrides
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self._timer = node.create_timer(MATCH_PERIOD_S, self._match, clock=steady)
        self._match()

    @property
    def reliable(self) -> bool:
        """Whether every publisher offers reliable delivery."""
        offers = (publisher.qos_profile.reliability for publisher in self.publishers)
        return ReliabilityPolicy.BEST_EFFORT not in offers

    @property
    def deaf(self) -> bool:
        """Whether an override insists on a reliability that some publisher does not offer."""
        insists = self._reliable.qos_profile.reliability == ReliabilityPolicy.RELIABLE
        return insists and not self._automatic and not self.reliable

    def close(self) -> None:
        self._node.destroy_timer(self._timer)
        for subscription in filter(None, (self._reliable, self._best_effort)):
            self._node.destroy_subscription(subscription)

    def _subscribe(self, reliability: ReliabilityPolicy, **options: Any) -> Any:
        def lost(event: Any) -> None:
            self._on_lost(event.total_count_change)

        events = SubscriptionEventCallbacks(
            message_lost=lost,
            use_default_callbacks=False,  # they warn of the mismatch that `_match` mends
        )
        callback = partial(self._receive, reliability == ReliabilityPolicy.RELIABLE)
        qos = QoSProfile(depth=DEPTH, reliability=reliability)
        return self._node.create_subscription(
            PointCloud2, self._topic, callback, qos, event_callbacks=events, **options
        )

    def _match(self) -> None:
        self.publishers = self._node.get_publishers_info_by_topic(self._topic)
        needed = self._automatic and not self.reliable
        if needed and not self._best_effort:
            self._best_effort = self._subscribe(ReliabilityPolicy.BEST_EFFORT)
        elif self._best_effort and not needed:
            self._node.destroy_subscription(self._best_effort)
            self._best_effort = None

    def _receive(self, reliably: bool, cloud: PointCloud2) -> None:
        """Pass a cloud on, unless the other subscription has: both hear a reliable publisher."""
        if self._best_effort:
            now, identity = time.monotonic(), (cloud.header, len(cloud.data))
            recent = [entry for entry in self._awaiting_twin if now - entry[1] < TWIN_WINDOW_S]
            twin = next((entry for entry in recent if entry[0] == (not reliably, identity)), None)
            self._awaiting_twin = recent
            if twin:
                recent.remove(twin)
                return
            recent.append(((reliably, identity), now))
        self._on_cloud(cloud)
