"""Checks and times the library on a GPU, with no data, weights or network."""
