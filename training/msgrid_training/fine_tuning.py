"""Starting a network from another one's weights, also when their classes differ."""

from msgrid_ros.errors import MsgridError
from msgrid_ros.model.network import Network


def inherit(network: Network, parent: Network) -> None:
    """Copy every tensor that fits. The others keep their fresh values."""
    mine, theirs = network.state_dict(), parent.state_dict()
    fitting = {n: x for n, x in theirs.items() if n in mine and x.shape == mine[n].shape}
    if 2 * len(fitting) < len(mine):
        raise MsgridError(
            f"the weights fill only {len(fitting)} of this model's {len(mine)} tensors: "
            "they belong to another preset"
        )
    network.load_state_dict(mine | fitting)
