"""Turns trees into batches of tensors with `tf.data`."""
