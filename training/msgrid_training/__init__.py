"""Training and evaluation for msgrid_ros."""
