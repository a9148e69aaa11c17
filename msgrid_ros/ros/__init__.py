"""Everything that talks to ROS 2. Start with `node.py`."""
