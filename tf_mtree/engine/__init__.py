"""Schedules a batch of trees into tiles and sweeps a cell over them. Knows no particular cell."""
