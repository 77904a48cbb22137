"""The public graph class."""

from causal.graphs.admg import Graph

__all__ = ["Graph"]
