"""Background knowledge and the in-degree limit as bit masks of columns, for the score-based searches."""

import numpy as np

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidParameterError
from causal.formatting import format_count
from structure.discovery.background_knowledge import BackgroundKnowledge
from structure.scores.base import Score


class SearchConstraints:
    """For each column, masks of its `required` and `forbidden` parents and of the `earlier` and `later` columns.

    `allowed[child, parent]` is whether that edge, considered alone, may be added.
    """

    def __init__(self, score: Score, knowledge: BackgroundKnowledge, max_parents: int | None = None) -> None:
        variable_count, indices = len(score.names), score.column_indices
        self.max_parents = score.max_parents if max_parents is None else min(max_parents, score.max_parents)
        self.required, self.forbidden, self.earlier, self.later = ([0] * variable_count for _ in range(4))
        self.allowed = ~np.eye(variable_count, dtype=bool)
        for a, b in knowledge.required:
            self.required[indices[b]] |= 1 << indices[a]
        for a, b in knowledge.precedence_pairs:
            self.earlier[indices[b]] |= 1 << indices[a]
            self.later[indices[a]] |= 1 << indices[b]
            self.allowed[indices[a], indices[b]] = False
        for a, b in knowledge.forbidden:
            self.forbidden[indices[b]] |= 1 << indices[a]
            self.allowed[indices[b], indices[a]] = False
        for child, parents in enumerate(self.required):
            if max_parents is not None and parents.bit_count() > max_parents:
                raise InvalidParameterError(
                    f"{score.names[child]} is required to have {format_count(parents.bit_count(), 'parent')}, which "
                    f"exceeds {format_parameter('max_parents', max_parents)}. Raise the limit, or require fewer edges."
                )
            score.require_family(parents | 1 << child)
