"""The public error classes."""

from causal.exceptions import (
    DefendotronError,
    InvalidDataError,
    InvalidParameterError,
    NotIdentifiableError,
    ResourceLimitError,
    ZeroProbabilityEvidenceError,
)

__all__ = [
    "DefendotronError",
    "InvalidDataError",
    "InvalidParameterError",
    "NotIdentifiableError",
    "ResourceLimitError",
    "ZeroProbabilityEvidenceError",
]
