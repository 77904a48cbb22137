"""Datasets of weighted distinct rows, and their contingency tables."""
