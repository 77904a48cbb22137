"""Mediation analysis by cross-fitted multiply robust scores, adjusted for the covariates of the shared estimand."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidParameterError, ResourceLimitError
from causal.factors.variable import encode_states
from causal.formatting import format_count, format_list
from causal.graphs.admg import Graph
from causal.interval import Interval
from defendotron.analysis.mediation_query import EFFECT_NAMES, EffectDecomposition, MediationQuery, list_arm_pairs
from defendotron.analysis.regression_mediation import (
    decompose_by_regression,
    estimate_controlled_effects,
    is_natural_identified,
)
from defendotron.models.sources import ModelSource
from structure.effects.cross_fitting import EstimationOptions, NuisanceModels
from structure.effects.folds import FoldedSample
from structure.effects.natural_effects import MediationScores
from structure.effects.outcomes import Outcome, Scorer
from structure.tables.dataset import Dataset


@dataclass(frozen=True, eq=False)
class AdjustedMediation:
    """The estimator of `query` under one adjustment set. `is_linear` or a continuous treatment selects regression."""

    source: ModelSource
    query: MediationQuery
    adjustment_set: tuple[str, ...]
    is_linear: bool
    seed: int

    def estimate_decomposition(self, graph: Graph) -> EffectDecomposition:
        """Return the effects that adjustment identifies in `graph`, with None for the others."""
        query, dataset = self.query, self._dataset
        if self.is_linear or query.contrast.treatment in dataset.continuous_columns:
            decomposition = decompose_by_regression(dataset, graph, query, self._covariates, self.is_linear)
            return replace(decomposition, adjustment_set=self.adjustment_set)
        mediators = query.find_active_mediators(graph)
        decomposition, controlled, notes = EffectDecomposition((None,) * len(EFFECT_NAMES), {}), None, tuple[str, ...]()
        if mediators and is_natural_identified(graph, query, self._covariates):
            decomposition = self._estimate_natural_effects(graph, mediators)
            if dataset.continuous_columns.keys().isdisjoint(query.mediators):
                with suppress(ResourceLimitError):
                    controlled = self._estimate_controlled_effects()
        if controlled is None:
            controlled, notes = estimate_controlled_effects(dataset, graph, query, self._covariates)
        diagnostics = decomposition.diagnostics + notes
        return replace(
            decomposition, controlled=controlled, diagnostics=diagnostics, adjustment_set=self.adjustment_set
        )

    @cached_property
    def _covariates(self) -> tuple[str, ...]:
        return (*self.adjustment_set, *filter(None, [self.source.roles.propensity]))

    @cached_property
    def _outcome(self) -> Outcome:
        return Outcome((self.query.contrast.outcome,))

    @cached_property
    def _options(self) -> EstimationOptions:
        roles, scheduler = self.source.roles, self.source.fit_options.scheduler
        return EstimationOptions(roles.randomized, None, roles.outcome_model, roles.propensity_model, scheduler)

    @cached_property
    def _dataset(self) -> Dataset:
        """The rows. A logged propensity becomes that of the first action, so that it can serve as a covariate."""
        dataset, name = self.source.counts.dataset, self.source.roles.propensity
        if dataset.detailed is not None and not dataset.variables.keys() >= set(self._covariates):
            dataset = dataset.detailed
        if name is None:
            return dataset
        sample = FoldedSample.from_table(dataset, [self.query.contrast.treatment], (), self.seed)
        if sample.action_count > 2:
            raise InvalidParameterError(
                f"Mediation requires the probability of every action in every row, and with {sample.action_count} "
                f"actions {name} gives only one. Name the confounders in {format_parameter('covariates')}, in place of "
                f"{format_parameter('propensity')}."
            )
        logged = NuisanceModels(sample, (), EstimationOptions(propensity=name)).logged_propensities
        assert logged is not None
        values = np.full(len(dataset.weights), np.nan)
        values[sample.get_table_rows()] = np.where(sample.actions == 0, logged, 1 - logged).round(12)
        return replace(dataset, continuous_columns={**dataset.continuous_columns, name: values})

    def _build_sample(self, decisions: Sequence[str]) -> FoldedSample:
        incomplete_covariates = self._dataset.missing_at_random.intersection(self._covariates)
        required = {*self.query.mediators, *self._outcome.names, *incomplete_covariates}
        return FoldedSample.from_table(self._dataset, decisions, required, self.seed)

    def _estimate_natural_effects(self, graph: Graph, mediators: Sequence[str]) -> EffectDecomposition:
        contrast, dataset = self.query.contrast, self._dataset
        sample = self._build_sample([contrast.treatment])
        scores = MediationScores(sample, self._covariates, mediators, self._outcome, self._options)
        arm_pairs = list_arm_pairs(*contrast.get_level_indices(dataset.variables))
        baseline, *means = (scores.estimate_mean(*pair) for pair in arm_pairs)
        has_overlap = all(mean.has_overlap for mean in means)
        is_total_bounded = means[0].bounds.width + baseline.bounds.width
        if not (has_overlap or dataset.continuous_columns.keys().isdisjoint(mediators) or is_total_bounded):
            decomposition = decompose_by_regression(dataset, graph, self.query, self._covariates, is_linear=False)
            note = (
                f"The values of {format_list(mediators)} overlap little between the arms, so the estimate extrapolates."
            )
            return replace(decomposition, diagnostics=(note, *decomposition.diagnostics))
        influences = [mean.influence - baseline.influence for mean in means]
        errors = dict(zip(EFFECT_NAMES, map(scores.compute_standard_error, influences), strict=True))
        effects = tuple(mean.bounds - baseline.bounds for mean in means)
        notes = ["The natural effects are estimated by cross-fitted multiply robust scores, on unbinned values."]
        if any(effect.bounds for effect in effects):
            notes.append(
                f"Some values of {format_list([*mediators, *self.adjustment_set])} occur in only one arm, so the other "
                f"arm's outcome is only bounded there. Pass {format_parameter('assume', 'linear')} to extrapolate."
            )
        if sample.excluded_count:
            row_count = format_count(sample.excluded_count, "row")
            notes.append(f"Rows with a missing value ({row_count}) are excluded from the natural effects.")
        interaction_error = scores.compute_standard_error(influences[0] - influences[1] - influences[2])
        return EffectDecomposition(effects, {}, errors, tuple(notes), interaction_error=interaction_error)

    def _estimate_controlled_effects(self) -> dict[str, Interval | None]:
        """Return the effects by AIPW, with the treatment and the discrete mediators as one joint decision."""
        query, variables = self.query, self._dataset.variables
        sample = self._build_sample([query.contrast.treatment, *query.mediators])
        scorer = Scorer(sample, self._covariates, replace(self._options, randomized=False))
        values, effects = scorer.get_scores(self._outcome).population_values, dict[str, Interval | None]()
        assignments = query.list_mediator_assignments([variables[name].states for name in query.mediators])
        for label, assignment in assignments.items():
            coefficients = np.zeros([len(variables[name]) for name in sample.decisions])
            for arm, sign in zip(query.contrast.get_level_indices(variables), (1, -1), strict=True):
                coefficients[(arm, *encode_states(variables, assignment).values())] = sign
            effects[label] = values.compute_bounds(coefficients.ravel())
        return effects
