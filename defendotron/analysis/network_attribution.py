"""The probabilities of causation and their assumptions, in a fitted or specified network."""

from collections.abc import Sequence

import numpy as np

from causal.counterfactuals.bounds import bound_counterfactual, bound_with_experiment
from causal.counterfactuals.probabilities_of_causation import CausationQuery
from causal.counterfactuals.query import BoundsResult, CounterfactualQuery
from causal.graphs.adjustment import is_adjustment_set
from causal.graphs.admg import Graph
from defendotron.analysis.experimental_data import Trial
from defendotron.analysis.monotonicity_tests import (
    describe_violation,
)
from defendotron.models.sources import ModelSource


def bound_probability(
    model: ModelSource,
    graph: Graph,
    query: CausationQuery,
    counterfactual: CounterfactualQuery,
    trial: Trial | None,
    is_learned: bool,
    is_monotone: bool,
) -> BoundsResult:
    monotone = query.monotonicity if is_monotone else None
    if trial is None:
        return bound_counterfactual(model.fit_model(graph), counterfactual, monotone)
    arms = [
        trial.compute_arm_distributions(query, strata)
        for strata in dict.fromkeys([tuple(sorted(query.evidence)), trial.covariates])
    ]
    return bound_with_experiment(
        model.fit_model(_build_saturated_graph(trial) if is_learned else graph),
        counterfactual,
        monotone,
        arms,
        is_learned,
    )


def _build_saturated_graph(trial: Trial) -> Graph:
    """Return a complete DAG. A learned graph would assume away the confounding that the trial measures."""
    names = [*trial.covariates, trial.cause, trial.outcome]
    return Graph(directed_edges=[(a, b) for index, b in enumerate(names) for a in names[:index]])


def describe_monotonicity_violation(
    model: ModelSource, graph: Graph, queries: Sequence[CausationQuery], trial: Trial | None, is_learned: bool
) -> str:
    by_trial = [trial.describe_monotonicity_violation(query) for query in queries if trial]
    by_graph = [describe_violation(model, graph, query.monotonicity) for query in queries if not (trial and is_learned)]
    return next(filter(None, by_trial + by_graph), "")


def compute_excess_risk_ratio(model: ModelSource, graph: Graph, queries: Sequence[CausationQuery]) -> float | None:
    query = queries[0]
    axes = (query.cause, query.outcome)
    if model.dataset:
        joint = model.counts.tabulate((*query.evidence, *axes)).reduce(query.evidence).values
    else:
        joint = model.fit_model(graph).compute_posterior(axes, query.evidence).lower
    exposed, unexposed = joint[query.treated], joint[[other.control for other in queries]].sum(axis=0)
    if not (exposed @ query.event and unexposed.any()):
        return None
    return float(1 - np.average(query.event, weights=unexposed) / np.average(query.event, weights=exposed))


def is_exogenous(graphs: Sequence[Graph], query: CausationQuery, trial: Trial | None, is_learned: bool) -> bool | None:
    if trial and trial.shows_confounding() and not query.evidence:
        return False
    verdicts = {is_adjustment_set(graph, query.cause, query.outcome, {*query.evidence}) for graph in graphs}
    return verdicts.pop() if len(verdicts) == 1 and not (trial and is_learned) else None
