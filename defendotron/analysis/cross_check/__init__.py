"""The checks of `crosscheck`, one module for each. They compare our results with those of other libraries."""
