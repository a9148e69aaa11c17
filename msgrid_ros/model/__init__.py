"""The network: one file for each idea of the papers. `network.py` puts them together."""
