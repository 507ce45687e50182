"""Search among trees by the cosine of their vectors. It loads without TensorFlow."""
