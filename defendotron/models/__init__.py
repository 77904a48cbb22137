"""Loaded sources, their candidate graphs, and the selection of an estimator for a causal query."""
