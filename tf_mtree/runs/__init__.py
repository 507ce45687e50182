"""A run folder: its config, its files and its checkpoint."""
