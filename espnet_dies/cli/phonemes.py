"""The subcommands of the phoneme classifier."""
