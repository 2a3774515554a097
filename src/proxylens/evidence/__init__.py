"""Whether a column predicts the outcome among people of the same group, or only stands in for it."""
