"""The public class of structural causal models."""

from causal.scm.model import StructuralModel

__all__ = ["StructuralModel"]
