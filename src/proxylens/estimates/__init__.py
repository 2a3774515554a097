"""Estimating race and sex from names and places, by the Census Bureau's counts."""
