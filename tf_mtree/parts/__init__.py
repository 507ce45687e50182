"""What a `TreeModel` is made of: embedders, encoders and the layers round them."""
