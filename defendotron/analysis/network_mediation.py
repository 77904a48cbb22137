"""Mediation analysis in a discrete model: Pearl's mediation formula, or bounds where it does not apply."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import reduce

import numpy as np

from causal.counterfactuals.bounds import bound_counterfactual
from causal.counterfactuals.identification import compute_counterfactual_joint
from causal.counterfactuals.nested import build_nested_world
from causal.counterfactuals.query import CounterfactualQuery, PotentialOutcome, World
from causal.exceptions import NotIdentifiableError
from causal.factors.factor import REPLICATE_AXIS, Array, Factor
from causal.factors.variable import encode_states
from causal.graphs.admg import Graph
from causal.interval import ROUNDING_TOLERANCE, Interval
from causal.networks.bayesian_network import BayesianNetwork
from causal.networks.protocol import InterventionalModel
from defendotron.analysis.mediation_query import EFFECT_NAMES, EffectDecomposition, MediationQuery, list_arm_pairs
from defendotron.models.sources import ModelSource
from structure.effects.estimand import build_outcome_factor
from structure.parameters.maximum_likelihood import fit_bootstrap_network

_REPLICATE_COUNT = 400
_MAX_DIAGNOSTICS = 4


def decompose_by_network(source: ModelSource, graph: Graph, query: MediationQuery, seed: int) -> EffectDecomposition:
    """Return the effects in the model of `graph`, with bootstrap standard errors if it is a network fitted to data."""
    model, contrast, mediators = source.fit_model(graph), query.contrast, query.mediators
    treatment, values = contrast.treatment, build_outcome_factor(model, contrast.outcome)
    treated, control = contrast.get_level_indices(source.variables)
    worlds = [
        build_nested_world(treatment, direct, mediators, indirect)
        for direct, indirect in list_arm_pairs(treated, control)
    ]
    baseline, *nested_means = (
        bound_counterfactual(model, CounterfactualQuery.from_expectation(values, world))
        for world in (worlds[0], *worlds[2:])
    )
    total, diagnostics = _compute_difference(model, values, {treatment: treated}, {treatment: control})
    natural_effects = [mean.interval - baseline.interval for mean in nested_means]
    if not query.find_active_mediators(graph):
        natural_effects = [total, Interval(0, 0)]
    elif contrast.outcome.name not in graph.without_arrows_into(mediators).descendants(treatment):
        natural_effects = [Interval(0, 0), total]
    controlled = {}
    assignments = query.list_mediator_assignments([source.variables[name].states for name in mediators])
    for label, assignment in assignments.items():
        states = encode_states(source.variables, assignment)
        treated_do, control_do = {treatment: treated, **states}, {treatment: control, **states}
        controlled[label], reasons = _compute_difference(model, values, treated_do, control_do)
        diagnostics += reasons
    if any(effect.bounds for effect in natural_effects):
        # The first reason for coupled variables repeats the note that the natural effects are not identified.
        diagnostics += tuple(reason for mean in nested_means for reason in mean.reasons[bool(mean.coupled_variables) :])
        diagnostics += ("The ranges of the natural effects are outer bounds.",)
    is_fitted = source.dataset and isinstance(model, BayesianNetwork)
    replicates = _bootstrap_effects(source, graph, query, worlds, seed) if is_fitted else {}
    errors = {name: float(np.std(effects)) for name, effects in replicates.items()}
    interaction_error = (
        float(np.std(reduce(np.subtract, replicates.values()))) if len(errors) == len(EFFECT_NAMES) else 0.0
    )
    notes = tuple(dict.fromkeys(diagnostics))[:_MAX_DIAGNOSTICS]
    return EffectDecomposition(
        (total, *natural_effects), controlled, errors, notes, interaction_error=interaction_error
    )


def _compute_difference(
    model: InterventionalModel, values: Factor, treated: Mapping[str, int], control: Mapping[str, int]
) -> tuple[Interval, tuple[str, ...]]:
    """Return the model's contrast, with its diagnostics only if it is bounds that are wider than rounding error."""
    effect, diagnostics = model.compute_contrast(values, treated, control)
    if effect.width > ROUNDING_TOLERANCE * np.abs(values.values).max():
        return effect, diagnostics
    return Interval.from_point(effect.midpoint), ()


def _bootstrap_effects(
    source: ModelSource, graph: Graph, query: MediationQuery, worlds: Sequence[World], seed: int
) -> dict[str, Array]:
    """Return the bootstrap replicates of each identified effect. Empty parent configurations contribute nothing."""
    outcome = query.contrast.outcome
    ancestral_graph = graph.subgraph(graph.ancestors(outcome.name) | {outcome.name})
    pseudo_count, rng = source.fit_options.pseudo_count, np.random.default_rng(seed)
    network = fit_bootstrap_network(source.counts, ancestral_graph, pseudo_count, _REPLICATE_COUNT, rng)
    values = build_outcome_factor(network, outcome)
    names = [name for name in values.variables if name != REPLICATE_AXIS]
    centered = values.align_axes([REPLICATE_AXIS, *names]) - values.values.mean()

    def compute_means(world: World) -> Array:
        joint = compute_counterfactual_joint(network, [PotentialOutcome(name, world) for name in names])
        return np.asarray((joint * centered).reshape(len(joint), -1).sum(axis=1))

    baseline, replicates = compute_means(worlds[0]), {}
    for name, world in zip(EFFECT_NAMES, worlds[1:], strict=True):
        with suppress(NotIdentifiableError):
            replicates[name] = compute_means(world) - baseline
    return replicates
