"""Move weights a part of the way to a later run's: `blend_weights.py EARLIER LATER SHARE OUT`.

The later run must have started from the earlier weights. The result has its settings.
"""

import sys
from pathlib import Path

from msgrid_ros.model.weights import load, serialise


def main(earlier: str, later: str, share: str, out: str) -> None:
    start, (network, training) = load(earlier).network.state_dict(), load(later)
    network.load_state_dict(
        {
            name: start[name].lerp(value, float(share)) if value.is_floating_point() else value
            for name, value in network.state_dict().items()
        }
    )
    Path(out).write_bytes(serialise(network, training | {"blended_share": float(share)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
