"""From the options of a run to its examples. Nothing here imports TensorFlow at once."""
