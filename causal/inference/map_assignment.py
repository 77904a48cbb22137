"""Marginal MAP: the most probable joint state of some variables, with all others summed out."""

from collections.abc import Mapping, Sequence

import numpy as np

from causal.exceptions import NotIdentifiableError
from causal.factors.max_product import find_maximizing_assignment
from causal.networks.bayesian_network import BayesianNetwork
from causal.networks.protocol import CausalModel
from causal.networks.smoothing import format_gap_advice

_UNDETERMINED_MESSAGE = "The MAP assignment is not determined: it depends on a combination that the data never show."


def compute_map_assignment(model: CausalModel, names: Sequence[str], evidence: Mapping[str, int]) -> dict[str, int]:
    """Return the state indices of `names` with the highest posterior probability. Ties go to the lower index.

    Raises NotIdentifiableError if the posterior is only bounded, and the bounds do not determine the maximum.
    """
    if not isinstance(model, BayesianNetwork):
        posterior = model.compute_posterior(names, evidence)
        lower, upper = posterior.lower, posterior.upper
        if upper is not None and (np.delete(upper, lower.argmax()) > lower.max()).any():
            raise NotIdentifiableError(" ".join([_UNDETERMINED_MESSAGE, *posterior.diagnostics]))
        return dict(zip(posterior.variables, map(int, np.unravel_index(lower.argmax(), lower.shape)), strict=True))
    model.compute_posterior((), evidence)  # Raises if the evidence has probability 0.
    ancestral_set = model.find_ancestral_set([*names, *evidence])
    assignment = find_maximizing_assignment([model.cpts[name].reduce(evidence) for name in ancestral_set], names)
    if not model.empty_parent_configurations.keys().isdisjoint(ancestral_set):
        upper_cpts = [model.compute_upper_cpt(name).reduce(evidence) for name in ancestral_set]
        if assignment != find_maximizing_assignment(upper_cpts, names):
            raise NotIdentifiableError(f"{_UNDETERMINED_MESSAGE} {format_gap_advice('determine it', model.can_smooth)}")
    return assignment
