"""Molecules and mathematics, each written on one line."""
