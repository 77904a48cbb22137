"""Regression models on raw columns."""
