"""Decomposable scores of DAGs."""
