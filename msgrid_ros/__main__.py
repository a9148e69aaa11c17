"""`python -m msgrid_ros` is the `msgrid` command."""

from msgrid_ros.cli.main import main

main()
