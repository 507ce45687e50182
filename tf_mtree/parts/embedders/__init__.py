"""What gives each node of a tree its vector."""
