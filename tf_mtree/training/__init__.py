"""Fits, resumes, tunes and distributes models."""
