"""Scorecards as tables of points, and prices as rating tables."""
