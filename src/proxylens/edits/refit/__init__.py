"""Fitting a model's numbers again, so that what is left of it comes nearest to some wanted scores."""
