"""Clouds, scan files, bags and KITTI folders, read and written without ROS."""
