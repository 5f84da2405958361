"""Reads users' files into DataFrames and arrays, and writes ours whole. Nothing here imports torch."""
