"""The search of a tree or a sum of trees, and the engines that measure for it."""
