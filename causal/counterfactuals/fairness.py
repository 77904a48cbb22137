"""Counterfactual fairness: the probability that a decision depends on a protected attribute."""

import numpy as np

from causal.bounds.linear_program import check_program_size
from causal.bounds.response_functions import enumerate_response_functions
from causal.counterfactuals.bounds import bound_counterfactual
from causal.counterfactuals.query import CounterfactualQuery, PotentialOutcome
from causal.interval import Interval
from causal.networks.protocol import CausalModel


def bound_change_probability(model: CausalModel, protected: str, decision: str) -> tuple[Interval, tuple[str, ...]]:
    """Return bounds on P(another value of `protected` would change `decision`), and their diagnostics.

    By consistency, this is the probability that the decision's response function is not constant.
    """
    if decision not in model.graph.descendants(protected):
        return Interval(0, 0), ()
    group_count, state_count = len(model.variables[protected]), len(model.variables[decision])
    check_program_size(state_count**group_count)
    is_nonconstant = np.ptp(enumerate_response_functions(state_count, group_count), axis=0) > 0
    targets = tuple(PotentialOutcome(decision, ((protected, group),)) for group in range(group_count))
    result = bound_counterfactual(
        model, CounterfactualQuery(targets, is_nonconstant.reshape((state_count,) * group_count).astype(float))
    )
    return result.interval, (*result.reasons, *result.sharpness_notes)
