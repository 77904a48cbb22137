"""The counterfactual mean in the effect of treatment on the treated (ETT).

Only the treatment is observed in the factual world, so the mean is identified in every Markovian model. With latent
confounders it is identified by the backdoor or front-door criterion, or for a binary treatment whenever the ATE is.
"""

from collections.abc import Mapping

from causal.counterfactuals.bounds import bound_counterfactual
from causal.counterfactuals.monotonicity import Monotonicity
from causal.counterfactuals.query import CounterfactualQuery, build_observation
from causal.factors.factor import Factor
from causal.interval import Interval
from causal.networks.protocol import CausalModel


def bound_counterfactual_mean(
    model: CausalModel,
    values: Factor,
    treatment: str,
    factual_state: int,
    counterfactual_state: int,
    evidence: Mapping[str, int] | None = None,
    monotone: Monotonicity | None = None,
) -> tuple[Interval, tuple[str, ...]]:
    """Return bounds on E[values[treatment=counterfactual_state] | treatment=factual_state, evidence], and reasons.

    >>> import numpy as np
    >>> from causal.factors.variable import Variable
    >>> from causal.networks.bayesian_network import BayesianNetwork
    >>> cpts = {"X": Factor(("X",), np.ones(2) / 2), "Y": Factor(("X", "Y"), np.array([[0.8, 0.2], [0.4, 0.6]]))}
    >>> network = BayesianNetwork({name: Variable(name, ("0", "1")) for name in cpts}, cpts)
    >>> print(bound_counterfactual_mean(network, network.get_numeric_values("Y"), "X", 1, 0)[0])
    0.2
    """
    observations = tuple(
        build_observation(model.variables[name], state)
        for name, state in [(treatment, factual_state), *(evidence or {}).items()]
    )
    result = bound_counterfactual(
        model,
        CounterfactualQuery.from_expectation(values, ((treatment, int(counterfactual_state)),), observations),
        monotone,
    )
    return result.interval, result.reasons
