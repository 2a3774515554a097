"""Scorecards as tables of points."""
