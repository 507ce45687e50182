"""Holds examples out for dev, and keeps the label from leaking to the model."""
