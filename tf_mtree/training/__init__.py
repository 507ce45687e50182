"""`train`, and the other procedures that fit a `TreeModel`."""
