"""`TreeModel`, and its assembly from parts."""
