"""What a model gives rows that take some of their columns from other rows."""
