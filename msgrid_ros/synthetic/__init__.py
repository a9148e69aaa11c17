"""A ray-cast street with exact ground truth, for the demo and the tests."""

from msgrid_ros.synthetic.scan import Scan, Sensor, sensor_pose, street_scan
from msgrid_ros.synthetic.street import Placed, Street

__all__ = ["Placed", "Scan", "Sensor", "Street", "sensor_pose", "street_scan"]
