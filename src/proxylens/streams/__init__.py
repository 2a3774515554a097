"""Counting over tables that are read a block at a time, on this machine or on a cluster."""

BLOCK_ROWS = 250_000
SAMPLE_ROWS = 200_000
