"""The `mtree` command: argument parsing and printing only."""
