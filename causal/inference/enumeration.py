"""Inference by enumeration: compute the probability of every joint assignment, and sum those that match the query."""

from dataclasses import dataclass
from functools import reduce
from math import prod

import numpy as np

from causal.exceptions import ResourceLimitError
from causal.factors.factor import Factor
from causal.factors.posterior import Posterior
from causal.inference.exact import InferenceQuery
from causal.networks.bayesian_network import BayesianNetwork

MAX_ASSIGNMENTS = 2**22
_MIN_PROBABILITY = 1e-250


@dataclass(frozen=True)
class Enumeration:
    """The CPTs of a query's ancestral set, reduced to its evidence and interventions, and their `joint` product."""

    network: BayesianNetwork
    query: InferenceQuery
    factors: tuple[Factor, ...]
    joint: Factor

    @staticmethod
    def from_query(network: BayesianNetwork, query: InferenceQuery) -> "Enumeration":
        """Return the enumeration of `query`. Raises ResourceLimitError if it is too large or would underflow."""
        ancestral_set = set(network.find_ancestral_set([*query.query_variables, *query.evidence], query.interventions))
        names = [name for name in network.graph.topological_order if name in ancestral_set]
        assignment = query.assignment
        axes = tuple(name for name in names if name not in assignment)
        if prod(len(network.variables[name]) for name in axes) > MAX_ASSIGNMENTS:
            raise ResourceLimitError(
                f"Enumeration requires more than {MAX_ASSIGNMENTS:,} joint assignments, which is the limit.",
                suggested_parameters={"method": "exact"},
            )
        network.require_complete_cpts(names, assignment)
        factors = tuple(network.cpts[name].reduce(assignment) for name in names)
        with np.errstate(divide="ignore"):
            log_joint = reduce(np.add, (np.log(factor.align_axes(axes)) for factor in factors), np.zeros(()))
        if log_joint.max() == -np.inf:
            raise network.build_zero_probability_error(query.evidence, query.interventions)
        if log_joint.max() < np.log(_MIN_PROBABILITY):
            raise ResourceLimitError(
                f"The evidence is too unlikely to enumerate: every joint probability is below {_MIN_PROBABILITY:g}.",
                suggested_parameters={"method": "exact"},
            )
        return Enumeration(network, query, factors, Factor(axes, np.exp(log_joint)))

    @property
    def posterior(self) -> Posterior:
        return Posterior((), self.joint.variables, self.joint.values, assignment=self.query.assignment)
