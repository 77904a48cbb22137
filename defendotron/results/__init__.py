"""The results of the public functions."""
