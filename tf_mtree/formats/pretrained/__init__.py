"""A frozen pretrained encoder, which gives each word a vector outside the graph."""
