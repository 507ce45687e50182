"""How the values of fields are spelt, and the one way to read them."""
