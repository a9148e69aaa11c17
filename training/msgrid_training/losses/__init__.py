"""Targets and losses, one file for each part of the network."""
