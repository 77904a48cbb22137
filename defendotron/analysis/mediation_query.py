"""The input and the output that all mediation estimators share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from math import prod
from typing import NamedTuple, TypeVar

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidParameterError, ResourceLimitError
from causal.formatting import format_assignment
from causal.graphs.admg import Graph
from causal.interval import Interval
from structure.effects.estimand import Contrast

EFFECT_NAMES = ("total", "natural_direct", "natural_indirect")

MAX_MEDIATOR_ASSIGNMENTS = 256
"""The maximum number of mediator assignments at which the controlled direct effect is computed."""

Level = TypeVar("Level")


def list_arm_pairs(treated: Level, control: Level) -> list[tuple[Level, Level]]:
    """Return the pairs (x, x') of E[Y(x, M(x'))]: the baseline, followed by that of each effect in `EFFECT_NAMES`."""
    return [(control, control), (treated, treated), (treated, control), (control, treated)]


class MediationQuery(NamedTuple):
    """A contrast, its mediators, and any values at which the controlled direct effect fixes a single mediator."""

    contrast: Contrast
    mediators: tuple[str, ...]
    controlled_values: tuple[str, ...] | None

    def list_mediator_assignments(self, default_values: Sequence[Sequence[str]]) -> dict[str, dict[str, str]]:
        """Return each joint assignment of the mediators by its label. `default_values` has a list per mediator."""
        if self.controlled_values is not None and len(self.mediators) > 1:
            raise InvalidParameterError(
                f"{format_parameter('hold')} takes values of one mediator, and there are several. Omit it."
            )
        values = default_values if self.controlled_values is None else [self.controlled_values]
        if prod(map(len, values)) > MAX_MEDIATOR_ASSIGNMENTS:
            raise ResourceLimitError(
                f"The mediators have more than {MAX_MEDIATOR_ASSIGNMENTS} joint assignments. Name fewer mediators, or "
                f"select values with {format_parameter('hold')}."
            )
        assignments = [dict(zip(self.mediators, states, strict=True)) for states in product(*values)]
        if len(self.mediators) == 1:
            return {assignment[self.mediators[0]]: assignment for assignment in assignments}
        return {format_assignment(assignment): assignment for assignment in assignments}

    def find_intermediate_nodes(self, graph: Graph) -> frozenset[str]:
        """Return the interior nodes of the directed paths from the treatment to the outcome."""
        return graph.descendants(self.contrast.treatment) & graph.ancestors(self.contrast.outcome.name)

    def find_active_mediators(self, graph: Graph) -> list[str]:
        """Return the mediators that lie on a directed path from the treatment to the outcome."""
        return [name for name in self.mediators if name in self.find_intermediate_nodes(graph)]


@dataclass(frozen=True)
class EffectDecomposition:
    """The total, natural and controlled effects from one estimator. An effect that it cannot identify is None.

    Attributes:
        effects: The effects in the order of `EFFECT_NAMES`.
        controlled: The controlled direct effect, by the label of the mediator assignment.
        standard_errors: The standard error of each estimated effect, by its name in `EFFECT_NAMES`.
        diagnostics: Warnings and assumptions that apply to the effects.
        adjustment_set: The covariates, if the estimator adjusts for any.
        interaction_error: The standard error of the total effect minus both natural effects.
    """

    effects: tuple[Interval | None, ...]
    controlled: Mapping[str, Interval | None]
    standard_errors: Mapping[str, float] = field(default_factory=dict)
    diagnostics: tuple[str, ...] = ()
    adjustment_set: tuple[str, ...] | None = None
    interaction_error: float = 0.0
