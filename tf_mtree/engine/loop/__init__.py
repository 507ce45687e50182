"""The `tf.while_loop` over tiles of nodes, which defines what a tree layer computes."""
