"""Tasks: a corpus, a target, metrics and recipes. Nothing here imports TensorFlow at once."""
