"""Experimental data beside observational data: reading a trial, testing that the two are compatible, and using it.

By consistency, a unit with X=x and Y=y has Y(x)=y. So a trial's P(y | do(x)) is at least the observational P(x, y), in
every stratum of the pre-treatment covariates.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from math import prod
from typing import Any

import numpy as np

from causal.counterfactuals.probabilities_of_causation import CausationQuery
from causal.counterfactuals.query import World
from causal.counterfactuals.stratified_bounds import MAX_STRATIFIED_CELLS
from causal.diagnostics import format_parameter
from causal.exceptions import InvalidDataError, InvalidParameterError
from causal.factors.factor import Array, Factor
from causal.factors.variable import Variable, decode_states
from causal.formatting import format_assignment, format_list, format_number
from causal.graphs.admg import Graph
from causal.syntax.identifiers import parse_assignment, to_state_label
from defendotron.models.options import Source, select_options
from defendotron.models.sources import ModelSource, get_loaded_source
from structure.effects.scores import ActionValues
from structure.options import ReadKeywords
from structure.preprocessing.options import ReadOptions
from structure.stats.proportions import EXACT_SAMPLE_SIZE, Proportions, find_significant_violation
from structure.tables.contingency import Counts
from structure.tables.dataset import MISSING_CODE, Codes, Dataset, build_dataset


@dataclass(frozen=True)
class Trial:
    """The trial's counts, in the model's states. `covariates` are pre-treatment variables of both sources."""

    model: ModelSource
    counts: Counts
    cause: str
    outcome: str
    covariates: tuple[str, ...]

    def compute_arm_distributions(self, query: CausationQuery, strata: Sequence[str]) -> dict[World, Factor]:
        """Return P(outcome | do(cause), strata) for the treated and the control world."""
        proportions = np.nan_to_num(self._compute_experimental(strata).proportion).reshape(
            self.counts.get_shape(self._get_axes(strata))
        )
        states = (query.treated, query.control)
        return {
            world: Factor((*strata, self.outcome), proportions[..., x, :])
            for world, x in zip(query.worlds, states, strict=True)
        }

    def check_arms(self, states: Sequence[int]) -> None:
        for state in states:
            if not self.counts.tabulate(self._get_axes(())).values[state].any():
                raise InvalidDataError(
                    f"The experiment has no row with {self.cause}={self.model.variables[self.cause].states[state]}. "
                    f"It needs both arms. Name the other one with {format_parameter('control')}."
                )

    def check_against_observations(self) -> None:
        """Raise InvalidDataError if no population could give both the trial and the observational data."""
        for strata in dict.fromkeys([(), self.covariates]):
            observational, experimental = (
                self._compute_observational(strata, total_axes=(1, 2)),
                self._compute_experimental(strata),
            )
            if violation := find_significant_violation(observational, experimental):
                group, x, y = self._format_cell(strata, violation)
                raise InvalidDataError(
                    f"The experiment contradicts {self.model.name}. {group}"
                    f"{format_number(observational.proportion[violation])} of those observed have both {x} and {y}, "
                    f"so do({x}) gives {y} at least that often, and the experiment shows "
                    f"{format_number(experimental.proportion[violation])}. "
                    "Check that both come from one population, coded alike."
                )

    def check_against_graph(self, graph: Graph) -> None:
        """Raise InvalidDataError if the effect that `graph` implies differs from that in the trial."""
        lower, upper = (
            self.model.fit_model(graph)
            .compute_posterior([self.outcome], actions=[self.cause])
            .compute_distribution([self.outcome])
        )
        self._check_effect(lower, upper, self._compute_effective_sizes(graph), self._compute_experimental(()))

    def check_against_scores(self, values: ActionValues, query: CausationQuery) -> None:
        """Raise InvalidDataError if the AIPW `values` of the query's event differ from its risks in the trial."""
        experimental = self._compute_experimental(())
        risks = Proportions((experimental.proportion @ query.event)[..., None], experimental.sample_size)
        states = compress(self.model.variables[self.outcome].states, query.event)
        event = f"{self.outcome}={format_list(states, 'or')}"
        self._check_effect(values.lower[:, None], values.upper[:, None], values.effective_sizes[:, None], risks, event)

    def _check_effect(
        self, lower: Array, upper: Array, sample_sizes: Array | float, experimental: Proportions, event: str = ""
    ) -> None:
        violation = find_significant_violation(
            Proportions(lower[None], sample_sizes), experimental
        ) or find_significant_violation(experimental, Proportions(upper[None], sample_sizes))
        if violation:
            _, x, state = self._format_cell((), violation)
            y = event or state
            measured = experimental.proportion[violation]
            implied = np.clip(measured, lower[violation[1:]], upper[violation[1:]])
            raise InvalidDataError(
                f"The experiment contradicts the graph of {self.model.name}. By the graph, do({x}) gives {y} a "
                f"probability of {format_number(implied)}, and the experiment shows {format_number(measured)}. "
                f'If a latent confounder explains that, add "{self.cause} <-> {self.outcome}" to the graph.'
            )

    def describe_monotonicity_violation(self, query: CausationQuery) -> str:
        """Describe a significant violation of P(y | do(control)) <= P(y) <= P(y | do(treated)), or return ""."""
        for strata in dict.fromkeys([(), self.covariates]):
            observational, experimental = (
                self._compute_observational(strata, total_axes=(1, 2)),
                self._compute_experimental(strata),
            )
            arms = [query.control, query.treated]
            sizes = np.asarray(experimental.sample_size)
            control_risk, treated_risk = (
                Proportions(experimental.proportion[:, x] @ query.event, sizes[:, x, 0]) for x in arms
            )
            event_rate, nonevent_rate = (
                observational.proportion[:, arms].sum(axis=1) @ event for event in (query.event, 1 - query.event)
            )
            sample_sizes = np.ravel(observational.sample_size)
            for first, second, comparison in [
                (control_risk, treated_risk, "in the control arm than in the treated arm"),
                (Proportions(event_rate, sample_sizes), treated_risk, "among those observed than in the treated arm"),
                (
                    control_risk,
                    Proportions(1 - nonevent_rate, sample_sizes),
                    "in the control arm than among those observed",
                ),
            ]:
                if violation := find_significant_violation(first, second):
                    group = self._format_cell(strata, (*violation, 0, 0))[0].replace("Where", "where", 1)
                    rates = " against ".join(format_number(arm.proportion[violation]) for arm in (first, second))
                    return f"{group}{self.outcome} has that state more often {comparison} ({rates})"
        return ""

    def shows_confounding(self) -> bool:
        """Return whether P(outcome | cause) differs significantly from P(outcome | do(cause))."""
        return (
            find_significant_violation(self._compute_observational((), total_axes=(2,)), self._compute_experimental(()))
            is not None
        )

    def _get_axes(self, strata: Sequence[str]) -> tuple[str, ...]:
        return (*strata, self.cause, self.outcome)

    def _compute_experimental(self, strata: Sequence[str]) -> Proportions:
        return _to_proportions(self.counts.tabulate(self._get_axes(strata)).values, total_axes=(2,))

    def _compute_observational(self, strata: Sequence[str], total_axes: tuple[int, ...]) -> Proportions:
        axes = self._get_axes(strata)
        if self.model.dataset:
            return _to_proportions(self.model.counts.tabulate(axes).values, total_axes)
        joint = self.model.compute_marginal(axes).values
        return _to_proportions(joint * EXACT_SAMPLE_SIZE / joint.sum(), total_axes)

    def _compute_effective_sizes(self, graph: Graph) -> Array | float:
        """Return the size of a trial arm that is as precise as adjustment for the cause's parents."""
        if self.model.dataset is None:
            return EXACT_SAMPLE_SIZE
        stratum_counts = self.model.counts.tabulate((*graph.project_latents().parents(self.cause), self.cause)).values
        stratum_counts = stratum_counts.reshape(-1, stratum_counts.shape[-1])
        weights = stratum_counts.sum(axis=1, keepdims=True) / stratum_counts.sum()
        return np.asarray(1 / (weights**2 / np.maximum(stratum_counts, 1)).sum(axis=0)[:, None])

    def _format_cell(self, strata: Sequence[str], cell: tuple[int, ...]) -> tuple[str, str, str]:
        variables = self.model.variables
        state_indices = np.unravel_index(cell[0], [len(variables[name]) for name in strata])
        group = format_assignment(decode_states(variables, dict(zip(strata, map(int, state_indices), strict=True))))
        x, y = (
            format_assignment(decode_states(variables, {name: index}))
            for name, index in zip(self._get_axes(()), cell[1:], strict=True)
        )
        return f"Where {group}, " if group else "", x, y


def read_trial(
    source: Source, model: ModelSource, query: CausationQuery, graphs: Sequence[Graph], options: Mapping[str, Any]
) -> Trial:
    """Read the trial with the first table's options, as far as it has their columns."""
    descendants = {name for graph in graphs for name in graph.descendants(query.cause)} | {query.cause, query.outcome}
    pre_treatment = [name for name in dict.fromkeys([*query.evidence, *sorted(model.names)]) if name not in descendants]
    dataset = (
        loaded.dataset
        if (loaded := get_loaded_source(source))
        else _read_trial_dataset(source, query, pre_treatment, options)
    )
    if dataset is None:
        raise InvalidParameterError(
            f"{format_parameter('experiment')} takes a table, with one row for each subject "
            f"or frequency weights in {format_parameter('count')}."
        )
    dataset.check_columns([query.cause, query.outcome])
    dataset.check_outcomes([query.outcome])
    if missing := [name for name in query.evidence if name in descendants or name not in dataset.variables]:
        raise InvalidParameterError(
            f"With {format_parameter('experiment')}, {format_parameter('given')} takes variables that the trial "
            f"recorded before {query.cause}, which {format_list(missing)} is not. Leave out one of the two."
        )
    covariates: list[str] = []
    for name in filter(dataset.variables.__contains__, pre_treatment):
        sizes = [len(model.variables[axis]) for axis in (*covariates, name, query.cause, *[query.outcome] * 3)]
        if name in query.evidence or prod(sizes) <= MAX_STRATIFIED_CELLS:
            covariates.append(name)
    variables = {name: model.variables[name] for name in (*covariates, query.cause, query.outcome)}
    recoded = build_dataset(
        variables, {name: _recode_column(dataset, variable) for name, variable in variables.items()}, dataset.weights
    )
    return Trial(model, Counts(recoded), query.cause, query.outcome, tuple(sorted(covariates)))


def _read_trial_dataset(
    source: Source, query: CausationQuery, covariates: Sequence[str], options: Mapping[str, Any]
) -> Dataset:
    from structure.io import read_records, read_table  # Can import pyarrow.

    by_column = ("count", "columns", "drop", "numeric", "states", "bins", "blank")
    keywords = {name: value for name, value in select_options(options, ReadKeywords).items() if name not in by_column}
    header = [
        str(name).strip() for name in next(iter(read_records(source, ReadOptions.from_keywords(**keywords)))).columns
    ]
    if missing := [name for name in (query.cause, query.outcome) if name not in header]:
        raise InvalidDataError(
            f"The experiment has no column {format_list(missing, 'or')}. It has {format_list(header)}."
        )
    selected_columns = [query.cause, query.outcome, *filter(header.__contains__, covariates)]
    keywords["blank"] = {
        name: meaning
        for name, meaning in parse_assignment(options.get("blank"), format_parameter("blank")).items()
        if name in selected_columns
    }
    keywords["count"] = options.get("count") if options.get("count") in header else None
    return read_table(source, ReadOptions.from_keywords(**keywords), selected_columns=selected_columns)


def _recode_column(dataset: Dataset, variable: Variable) -> Codes:
    """Return a column of the trial as codes of the model's states or bins."""
    numbers = dataset.continuous_columns.get(variable.name)
    if numbers is not None and variable.cuts is not None:
        return np.where(np.isnan(numbers), MISSING_CODE, np.searchsorted(variable.cuts, numbers, side="right"))
    values, codes = dataset.variables[variable.name].states, dataset.codes[variable.name]
    if numbers is not None:
        distinct, inverse = np.unique(np.nan_to_num(numbers, nan=np.nanmin(numbers)), return_inverse=True)
        values, codes = (
            tuple(map(to_state_label, distinct.tolist())),
            np.where(np.isnan(numbers), MISSING_CODE, inverse),
        )
    spellings = {state.strip().casefold(): state for state in variable.states}
    states = [value if value in variable.states else spellings.get(value.strip().casefold(), value) for value in values]
    try:
        return np.asarray(np.array([*map(variable.index, states), MISSING_CODE])[codes])
    except InvalidParameterError as error:
        raise InvalidDataError(f"The experiment has a state that the first source lacks. {error}") from None


def _to_proportions(counts: Array, total_axes: tuple[int, ...]) -> Proportions:
    """Divide counts by stratum, cause and outcome by their total over `total_axes`."""
    counts = counts.reshape(-1, *counts.shape[-2:])
    totals = counts.sum(axis=total_axes, keepdims=True)
    return Proportions(counts / np.where(totals > 0, totals, np.nan), totals)
