"""Tree-structured neural networks for TensorFlow and Keras."""
