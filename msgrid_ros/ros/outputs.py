"""The node's four outputs. The optional ones are built only while someone subscribes."""

from dataclasses import replace
from typing import Any

import numpy as np
from rclpy.node import Node

from msgrid_ros.boxes import transform_boxes, transform_points
from msgrid_ros.detections import Detections
from msgrid_ros.io.messages import (
    CLOUD,
    DETECTIONS,
    cloud_message,
    detections_message,
    installed_type,
)
from msgrid_ros.ros.inbox import with_overrides
from msgrid_ros.ros.markers import MARKERS, box_markers


def moved(found: Detections, transform: np.ndarray) -> Detections:
    """The same boxes and surface points in another frame."""
    return replace(
        found,
        boxes=transform_boxes(found.boxes, transform),
        surface_points=transform_points(found.surface_points, transform),
    )


class Outputs:
    """Reliable publishers, which subscribers of either reliability can hear."""

    def __init__(self, node: Node) -> None:
        def advertise(topic: str, kind: str, depth: int) -> Any:
            return with_overrides(node.create_publisher, installed_type(kind), topic, depth)

        self._detections = advertise("detections", DETECTIONS, 10)
        self._markers = advertise("markers", MARKERS, 2)
        self._road = advertise("road_points", CLOUD, 2)
        self._surface = advertise("surface_points", CLOUD, 2)

    def publish_detections(self, header: Any, found: Detections) -> None:
        self._detections.publish(
            detections_message(installed_type, header, found.boxes, found.labels, found.scores)
        )

    def publish_optional(
        self, header: Any, found: Detections, points: np.ndarray, transform: np.ndarray | None
    ) -> None:
        """`points` is the input cloud, which `transform` takes to the header's frame."""
        if self._markers.get_subscription_count():
            self._markers.publish(
                box_markers(installed_type, header, found.boxes, found.labels, found.scores)
            )
        if self._surface.get_subscription_count():
            self._surface.publish(cloud_message(installed_type, header, found.surface_points))
        if self._road.get_subscription_count():
            road = np.compress(found.road, points, axis=0)
            road = road if transform is None else transform_points(road, transform)
            self._road.publish(cloud_message(installed_type, header, road))

    def clear_markers(self) -> None:
        header = installed_type("std_msgs/msg/Header")()
        self._markers.publish(box_markers(installed_type, header, np.empty((0, 9)), [], []))
