"""Counting over tables that are read a block at a time, on this machine or on a cluster."""
