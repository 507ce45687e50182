"""The settings of a model and its training, and their defaults for each kind of data."""
