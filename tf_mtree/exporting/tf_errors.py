"""Shortens TensorFlow's error messages. It needs no TensorFlow, so a client can use it too."""

import re


def cause_in(message: str) -> str:
    """The cause of an error, which TensorFlow puts between a traceback and a list of nodes."""
    lines = re.split(r"\n\s*\[\[", message)[0].strip().splitlines() or ["no reason given"]
    return lines[-1].strip()[:500].rstrip(".")
