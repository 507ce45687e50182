"""Trees, their checks, transforms and drawing, in plain Python and NumPy."""
