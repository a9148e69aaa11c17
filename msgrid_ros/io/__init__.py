"""Clouds, scan files, bags and KITTI folders, read and written without ROS."""

USUAL_RATE_HZ = 10.0
"""For scans that have no times."""
