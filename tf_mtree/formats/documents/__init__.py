"""Nested documents: JSON, XML and Python source."""
