"""The `msgrid` command: one file for each subcommand, which imports nothing heavy until it runs."""
