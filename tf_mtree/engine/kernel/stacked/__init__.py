"""The kernels of `Rounds` and `Readout`, which take a shard of trees through many steps."""
