"""Type inference, normalization and discretization of columns."""
