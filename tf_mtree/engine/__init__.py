"""From a batch of trees to the states of their nodes."""
