"""Message classes for bags, which need no ROS installation."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

_VISION_MSGS = {
    "ObjectHypothesis": "string class_id\nfloat64 score",
    "ObjectHypothesisWithPose": (
        "ObjectHypothesis hypothesis\ngeometry_msgs/PoseWithCovariance pose"
    ),
    "BoundingBox3D": "geometry_msgs/Pose center\ngeometry_msgs/Vector3 size",
    "Detection3D": (
        "std_msgs/Header header\nObjectHypothesisWithPose[] results\nBoundingBox3D bbox\nstring id"
    ),
    "Detection3DArray": "std_msgs/Header header\nDetection3D[] detections",
}


@cache
def typestore() -> Typestore:
    """Jazzy's types and vision_msgs. Those used here have one layout from Humble to Lyrical."""
    store = get_typestore(Stores.ROS2_JAZZY)
    for name, fields in _VISION_MSGS.items():
        store.register(get_types_from_msg(fields, f"vision_msgs/msg/{name}"))
    return store


@cache
def bag_type(name: str) -> Any:
    """Like a ROS message class: it has the constants, and omitted fields take their defaults."""
    constants, fields = typestore().fielddefs[name]
    defaults = {field: _default(*description) for field, description in fields}
    if name == "geometry_msgs/msg/Quaternion":
        defaults["w"] = partial(float, 1)
    kind: Any = typestore().types[name]

    def build(**given: Any) -> Any:
        return kind(**{key: make() for key, make in defaults.items() if key not in given}, **given)

    vars(build).update({constant: value for constant, _, value in constants})
    return build


def _default(node: Nodetype, detail: Any) -> Callable[[], Any]:
    if node == Nodetype.NAME:
        return bag_type(detail)
    if node == Nodetype.BASE:
        return str if detail[0] == "string" else int
    (item_node, item), length = detail
    if item_node == Nodetype.BASE and item[0] != "string":
        return partial(np.zeros, length if node == Nodetype.ARRAY else 0, item[0])
    return list
