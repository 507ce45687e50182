"""The CPU kernel for the built-in LSTM cells: NumPy and Numba, with no TensorFlow inside."""
