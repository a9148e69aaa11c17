"""Training scenes: real scans, objects pasted into them, and the moves that vary them."""
