"""Mediation analysis in an SCM, whose equations determine every nested counterfactual."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from causal.interval import Interval
from causal.scm.inference import SCMEstimate, evaluate_contrast, evaluate_query
from causal.scm.parallel_worlds import build_potential_outcome
from causal.syntax.query_parser import ParsedQuery
from defendotron.analysis.mediation_query import EFFECT_NAMES, EffectDecomposition, MediationQuery
from defendotron.models.sources import ModelSource

_MAX_ENUMERATED_VALUES = 12


def decompose_scm_effect(
    source: ModelSource, query: MediationQuery, sampling_options: Mapping[str, int]
) -> EffectDecomposition:
    """Return the total, natural and controlled effects. `sampling_options` holds `samples` and `seed`."""
    assert source.scm
    scm, treatment, outcome = source.scm, query.contrast.treatment, query.contrast.outcome
    treated, control = query.contrast.levels

    def compare_worlds(*worlds: Mapping[str, Any]) -> SCMEstimate:
        first, second = (replace(outcome, world=build_potential_outcome(outcome.name, world).world) for world in worlds)
        return evaluate_contrast(scm, first, second, (), **sampling_options)

    def build_nested_world(direct_level: str, mediator_level: str) -> dict[str, Any]:
        mediators = {name: build_potential_outcome(name, {treatment: mediator_level}) for name in query.mediators}
        return {treatment: direct_level, **mediators}

    def list_default_values(mediator: str) -> list[str]:
        """Return every value of `mediator` if it has few, and otherwise its mean under each treatment level."""
        worlds = [{treatment: control}, {treatment: treated}]
        values = np.unique([scm.draw_samples(2000, np.random.default_rng(0), world)[mediator] for world in worlds])
        if len(values) <= _MAX_ENUMERATED_VALUES:
            return [f"{value:.15g}" for value in values]
        queries = [ParsedQuery((build_potential_outcome(mediator, world),), is_expectation=True) for world in worlds]
        means = [evaluate_query(scm, mean_query, **sampling_options).value for mean_query in queries]
        return [*dict.fromkeys(f"{mean + 0.0:.3g}" for mean in means)]

    worlds = [{treatment: treated}, build_nested_world(treated, control), build_nested_world(control, treated)]
    effects = {
        name: compare_worlds(world, {treatment: control}) for name, world in zip(EFFECT_NAMES, worlds, strict=True)
    }
    values = [
        source.variables[name].states if scm.is_discrete else list_default_values(name) for name in query.mediators
    ]
    controlled_effects = {
        label: compare_worlds({treatment: treated, **assignment}, {treatment: control, **assignment})
        for label, assignment in query.list_mediator_assignments(values).items()
    }
    return EffectDecomposition(
        tuple(Interval.from_point(effect.value) for effect in effects.values()),
        {label: Interval.from_point(effect.value) for label, effect in controlled_effects.items()},
        {name: effect.standard_error for name, effect in effects.items() if effect.standard_error},
    )
