"""The probability that changing a cause changes a decision, in total or along a single directed path.

By consistency, the factual decision is the potential outcome at the cause's factual value. So some other value changes
it exactly where the potential outcomes are not all equal. For a path-specific change, each variable on the path takes
the counterfactual value of its predecessor, and the factual values of its other parents.
"""

from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import pairwise

import numpy as np

from causal.exceptions import ResourceLimitError
from causal.scm.affine import compute_affine_form
from causal.scm.inference import SCMEstimate, SCMInference, evaluate_query
from causal.scm.model import StructuralModel
from causal.scm.parallel_worlds import build_potential_outcome
from causal.syntax.query_parser import Event, ParsedQuery

MAX_CAUSE_VALUES = 200

_QUANTILES = (0, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 1)


class PathSpecificChange:
    """`values` are the interventions on `cause`: its support if `is_exhaustive`, and otherwise some quantiles.

    >>> model = StructuralModel("U ~ bernoulli(0.5); V ~ bernoulli(0.2); A = U; M = A; Y = if(V, A, M)")
    >>> change = PathSpecificChange(model, "A", "Y")
    >>> change.compute_total_probability().value, round(change.compute_path_probability("AY").value, 9)
    (1.0, 0.2)
    """

    def __init__(
        self, model: StructuralModel, cause: str, decision: str, samples: int | None = None, seed: int = 0
    ) -> None:
        self.is_exhaustive = cause not in model.continuous_variables
        if self.is_exhaustive:
            marginal = evaluate_query(model, ParsedQuery((Event(cause),)), samples=samples, seed=seed).distribution
            self.values = [value for (value,) in marginal or {}]
        else:
            sample = model.draw_samples(10_000, np.random.default_rng(seed))[cause]
            self.values = np.unique(np.quantile(sample, _QUANTILES, method="nearest")).tolist()
        if len(self.values) > MAX_CAUSE_VALUES:
            raise ResourceLimitError(
                f"{cause} has {len(self.values):,} values, and the limit is {MAX_CAUSE_VALUES}. Merge some."
            )
        targets = tuple(build_potential_outcome(decision, {cause: value}) for value in self.values)
        self._inference = SCMInference(model, ParsedQuery(targets), samples=samples, seed=seed)

    def compute_total_probability(self) -> SCMEstimate:
        """Return the probability that the decision is not the same under all of `values`."""
        return self._compute_change_probability(self._inference.targets)

    def compute_path_probability(self, path: Sequence[str]) -> SCMEstimate:
        """Return that probability when only `path`, from the cause to the decision, transmits the change."""
        worlds = self._inference.worlds

        def propagate_value(node: int) -> int:
            for predecessor, name in pairwise(path):
                parents = {parent: worlds.add_variable(parent) for parent in worlds.system.graph.parents(name)}
                node = worlds.add_variable(name, tuple((parents | {predecessor: node}).items()))
            return node

        return self._compute_change_probability(propagate_value(worlds.add_constant(value)) for value in self.values)

    def _compute_change_probability(self, decisions: Iterable[int]) -> SCMEstimate:
        worlds = self._inference.worlds
        first, *others = dict.fromkeys(decisions)
        equalities = [self._add_equality(first, other) for other in others or [first]]
        all_equal = reduce(lambda a, b: worlds.add_operation("and", a, b), equalities)
        return self._inference.compute_expectation(worlds.add_operation("not", all_equal))

    def _add_equality(self, first: int, second: int) -> int:
        """Add the test `first` = `second`. Shared additive noise is cancelled first, to exclude rounding error."""
        worlds = self._inference.worlds
        difference = compute_affine_form(worlds, worlds.add_operation("-", first, second))
        if difference.weights:
            return worlds.add_operation("is_close", first, second)
        return worlds.add_constant(difference.constant == 0)
