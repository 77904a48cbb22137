"""The plug-in estimator: an effect computed in a discrete model, with a bootstrap if the model was fitted to data.

It serves datasets with missing values or pseudo-counts, and graphs with latent confounders. For a partially identified
effect, the confidence interval runs from the lower limit of the lower bound to the upper limit of the upper bound.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain

import numpy as np

from causal.counterfactuals.effect_on_treated import bound_counterfactual_mean
from causal.exceptions import InvalidDataError, ZeroProbabilityEvidenceError
from causal.factors.factor import REPLICATE_AXIS, Factor
from causal.graphs.admg import Graph
from causal.interval import Interval
from causal.networks.bayesian_network import BayesianNetwork
from causal.networks.protocol import InterventionalModel
from structure.effects.estimand import Contrast, build_outcome_factor
from structure.effects.estimate import EffectEstimate
from structure.parameters.maximum_likelihood import fit_bootstrap_network, fit_network
from structure.parameters.semi_markovian import fit_semi_markovian
from structure.stats.confidence_intervals import Z_95
from structure.tables.contingency import Counts
from structure.tables.resampling import iter_replicates

_REPLICATE_COUNT = 200
_MIN_REPLICATE_COUNT = 60
"""Also the count for an ATT under latent confounding, where each replicate solves several linear programs."""
_CPT_ENTRIES_PER_BATCH = 20_000_000
_MAX_RESAMPLED_ROWS = 20_000


def compute_model_effect(model: InterventionalModel, contrast: Contrast) -> EffectEstimate:
    """Return the effect and the two mean potential outcomes in `model`, without sampling error.

    >>> from causal.syntax.query_parser import Event
    >>> from defendotron import load
    >>> print(compute_model_effect(load("sevh").source.network, Contrast("V", "1", "0", Event("H", "1"))).treated)
    0.664
    """
    effect, diagnostics = _compute_effect(model, contrast)
    values = build_outcome_factor(model, contrast.outcome)
    scale = float(np.ptp(values.values))
    treated, control = (
        _compute_potential_outcome_mean(model, contrast, values, state)[0].collapse_if_negligible(scale=scale)
        for state in contrast.get_level_indices(model.variables)
    )
    effect = effect.collapse_if_negligible(scale=scale)
    diagnostics = diagnostics if effect.bounds or not isinstance(model, BayesianNetwork) else ()
    return EffectEstimate(effect, treated, control, diagnostics=diagnostics)


def compute_observational_difference(model: InterventionalModel, contrast: Contrast) -> Interval | None:
    """Return E[outcome | treated] - E[outcome | control], or None if one of the two levels has probability 0."""
    values = build_outcome_factor(model, contrast.outcome)
    evidence = contrast.encode_subgroup(model.variables)
    posterior = model.compute_posterior([contrast.treatment, *values.variables], evidence)
    lower, upper = posterior.compute_expectation(values, by=[contrast.treatment])
    treated, control = (Interval(lower[state], upper[state]) for state in contrast.get_level_indices(model.variables))
    if np.isnan(treated.lower + control.lower):
        return None
    return (treated - control).collapse_if_negligible(scale=float(np.ptp(values.values)))


def estimate_plug_in_effect(
    counts: Counts, graph: Graph, contrast: Contrast, pseudo_count: float, rng: np.random.Generator | None
) -> EffectEstimate:
    """Return the effect in the model of `graph` fitted to `counts`. If `rng` is None, the bootstrap is skipped."""
    model = (fit_semi_markovian if graph.bidirected_edges else fit_network)(counts, graph, pseudo_count)
    estimate = compute_model_effect(model, contrast)
    if rng is None:
        return estimate
    if isinstance(model, BayesianNetwork):
        models = chain([model], _iter_network_replicates(model, counts, pseudo_count, rng))
        return _add_bootstrap_interval(estimate, models, contrast)
    # A continuous column makes every row distinct, so a subsample with the full total weight is resampled.
    subsample, _ = counts.dataset.select(graph.nodes).subsample(_MAX_RESAMPLED_ROWS)
    original = Counts(subsample, subsample.weights * (counts.dataset.row_count / subsample.row_count))
    replicate_count = _MIN_REPLICATE_COUNT if contrast.on_treated else _REPLICATE_COUNT
    samples = chain([original], iter_replicates(original, replicate_count, rng, "bayesian"))
    return _add_bootstrap_interval(
        estimate, (fit_semi_markovian(sample, graph, pseudo_count) for sample in samples), contrast
    )


def _compute_effect(model: InterventionalModel, contrast: Contrast) -> tuple[Interval, tuple[str, ...]]:
    values, states = build_outcome_factor(model, contrast.outcome), contrast.get_level_indices(model.variables)
    if not contrast.on_treated:
        treated_do, control_do = ({contrast.treatment: state} for state in states)
        return model.compute_contrast(values, treated_do, control_do, contrast.encode_subgroup(model.variables))
    (treated, treated_diagnostics), (control, control_diagnostics) = (
        _compute_potential_outcome_mean(model, contrast, values, state) for state in states
    )
    return treated - control, tuple(dict.fromkeys([*treated_diagnostics, *control_diagnostics]))


def _compute_potential_outcome_mean(
    model: InterventionalModel, contrast: Contrast, values: Factor, state: int
) -> tuple[Interval, tuple[str, ...]]:
    treatment, evidence = contrast.treatment, contrast.encode_subgroup(model.variables)
    treated_state, _ = contrast.get_level_indices(model.variables)
    if not contrast.on_treated:
        posterior = model.compute_posterior(values.variables, evidence, {treatment: state})
    elif state == treated_state:
        posterior = model.compute_posterior(values.variables, {**evidence, treatment: state})
    else:
        return bound_counterfactual_mean(model, values, treatment, treated_state, state, evidence)
    return Interval(*map(float, posterior.compute_expectation(values))), posterior.diagnostics


def _iter_network_replicates(
    network: BayesianNetwork, counts: Counts, pseudo_count: float, rng: np.random.Generator
) -> Iterator[BayesianNetwork]:
    entry_count = sum(cpt.values.size for cpt in network.cpts.values())
    batch_size = max(min(_REPLICATE_COUNT, _CPT_ENTRIES_PER_BATCH // entry_count), 1)
    for _ in range(_REPLICATE_COUNT // batch_size):
        batch = fit_bootstrap_network(counts, network.graph, pseudo_count, batch_size, rng)
        for index in range(batch_size):
            cpts = {name: cpt.reduce({REPLICATE_AXIS: index}) for name, cpt in batch.cpts.items()}
            cell_means = {name: means.reduce({REPLICATE_AXIS: index}) for name, means in batch.cell_means.items()}
            yield replace(batch, cpts=cpts, cell_means=cell_means)


def _add_bootstrap_interval(
    estimate: EffectEstimate, models: Iterable[InterventionalModel], contrast: Contrast
) -> EffectEstimate:
    """Return `estimate` with a confidence interval. `models` is the original fit, followed by its replicates."""
    endpoints = []
    for model in models:
        # A replicate can lack a rare subgroup, or violate an inequality constraint of the graph.
        with suppress(ZeroProbabilityEvidenceError, InvalidDataError):
            endpoints.append(tuple(_compute_effect(model, contrast)[0]))
    if len(endpoints) < _MIN_REPLICATE_COUNT:
        note = "Too few rows inform this effect for a confidence interval."
        return replace(estimate, diagnostics=(*estimate.diagnostics, note))
    deviations = np.subtract(endpoints[1:], endpoints[0])
    standard_errors = deviations.std(axis=0, ddof=1)
    lower, upper = np.quantile(deviations, [0.025, 0.975], axis=0).diagonal()
    # The percentile interval follows skew, and the normal interval is more stable. This is their hull.
    margins = Interval(min(-Z_95 * standard_errors[0], lower), max(Z_95 * standard_errors[1], upper))
    return replace(estimate, confidence_interval=estimate.effect + margins, standard_error=float(standard_errors.max()))
