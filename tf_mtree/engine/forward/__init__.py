"""The forward-only sweep with which an export answers."""
