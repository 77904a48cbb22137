"""Discrete variables, factors and variable elimination."""
