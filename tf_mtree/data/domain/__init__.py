"""What the training data was like, and in which ways an input is unlike it."""
