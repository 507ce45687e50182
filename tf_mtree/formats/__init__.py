"""Streaming readers, one per file format, in plain Python."""
