"""The layers of a score that is a sum of the nodes' shares."""
