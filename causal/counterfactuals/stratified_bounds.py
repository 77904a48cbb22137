"""Bounds from the marginal distribution of each world, within strata of non-descendants of the treatments.

In each stratum, the data give the distribution of the factual world, and the graph or an experiment gives or bounds
that of each counterfactual world. A linear program optimizes over the joint distributions with those marginals that
satisfy consistency. For a binary treatment and outcome, these are the bounds of Tian and Pearl (2000).
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from math import prod

import numpy as np

from causal.bounds.linear_fractional import bound_conditional_mean
from causal.bounds.linear_program import check_program_size, solve_linear_programs
from causal.bounds.response_functions import IndexArray, Mask, enumerate_joint_states
from causal.counterfactuals.counterfactual_graph import ValueSource, build_factor, filter_axes
from causal.counterfactuals.identification import compute_counterfactual_joint
from causal.counterfactuals.monotonicity import Monotonicity
from causal.counterfactuals.query import CounterfactualQuery, PotentialOutcome, World
from causal.exceptions import NotIdentifiableError, ResourceLimitError
from causal.factors.factor import Array, Axis, Factor, get_axis_variable
from causal.graphs.admg import Graph
from causal.interval import Interval
from causal.networks.protocol import CausalModel

MAX_STRATIFIED_CELLS = 20_000
"""A covariate is added to the strata only if the linear program then has at most this many unknowns."""

MAX_MATRIX_ENTRIES = 30_000_000
"""The maximum number of factual states times joint states of all worlds, within one stratum."""

_SLACK_PENALTY = 100


@dataclass(frozen=True)
class StratifiedBounds:
    """The solver for a query without nested counterfactuals.

    `trial` holds the experimental P(outcome | covariates) of each world, with the outcome's axis last and zeros where
    an arm has no rows. It replaces the distributions that the graph implies for those worlds.
    """

    model: CausalModel
    query: CounterfactualQuery
    monotone: Monotonicity | None = None
    is_stratified: bool = True
    trial: Mapping[World, Factor] = field(default_factory=dict)

    def compute_bounds(self) -> Interval | None:
        """Return the bounds, or None if the evidence has probability 0."""
        check_program_size(self._count_states([*self.covariates, *self._joint_axes]))
        if self._count_states([*self._factual_variables, *self._joint_axes]) > MAX_MATRIX_ENTRIES:
            raise ResourceLimitError(
                f"These bounds require a linear program with more than {MAX_MATRIX_ENTRIES:,} matrix entries, which is "
                "the limit. Condition on fewer descendants of the treatment."
            )
        values, factual = self.query.values, self._factual_bounds.upper
        evidence_bound = float((factual[..., None] * self._evidence_mask.reshape(*factual.shape, -1)).max(-1).sum())
        is_factual = all(self._get_source(outcome) in self._observed_variables for outcome, _ in self.query.evidence)
        if evidence_bound == 0 or (not is_factual and self._maximize_expectation(np.ones_like(values)) <= 1e-12):
            return None
        return bound_conditional_mean(self._maximize_expectation, values, evidence_bound if is_factual else None)

    @property
    def is_sharp(self) -> bool:
        """Whether the graph within each stratum is a bow: a treatment, its outcome and their confounder."""
        pair = tuple(self._factual_variables)
        if len(pair) != 2 or [edge for edge in self._graph.bidirected_edges if {*edge} & {*pair}] != [pair]:
            return False
        treatment, outcome = sorted(pair, key=self._graph.topological_order.index)
        other_parents = {*self._graph.parents(outcome)} - {treatment}
        return self.query.treatments == (treatment,) and {*self._graph.parents(treatment)} == other_parents <= {
            *self.covariates
        }

    @cached_property
    def covariates(self) -> list[str]:
        """The variables that define the strata."""
        selected = {outcome.name for outcome in self.query.potential_outcomes} - self._affected
        if self.trial or not self.is_stratified:
            return sorted(selected.union(*(table.variables[:-1] for table in self.trial.values())))
        for name in find_covariates(
            self._graph,
            self.query.treatments,
            {name for names in self._counterfactual_variables.values() for name in names},
        ):
            if self._count_states([*{*selected, name}, *self._joint_axes]) <= MAX_STRATIFIED_CELLS:
                selected.add(name)
        return sorted(selected)

    @cached_property
    def _graph(self) -> Graph:
        return self.model.graph.project_latents()

    @cached_property
    def _affected(self) -> frozenset[str]:
        return self._graph.descendants(self.query.treatments) | {*self.query.treatments}

    @cached_property
    def _counterfactual_variables(self) -> dict[World, list[str]]:
        """For each counterfactual world, the queried variables that may differ from their factual values."""
        variables: dict[World, set[str]] = {}
        for name, world in self.query.potential_outcomes:
            if name in self._graph.descendants(dict(world)) and name not in dict(world):
                variables.setdefault(world, set()).add(name)
        outcome = {self.monotone.outcome} if self.monotone else set()
        return {world: sorted(names | outcome) for world, names in variables.items()}

    @cached_property
    def _factual_variables(self) -> list[str]:
        outcome = {self.monotone.outcome} if self.monotone else set()
        return sorted(
            {*self.query.treatments, *outcome, *(outcome.name for outcome in self.query.potential_outcomes)}
            & self._affected
        )

    @cached_property
    def _observed_variables(self) -> list[str]:
        return [*self.covariates, *self._factual_variables]

    @cached_property
    def _joint_axes(self) -> list[str]:
        """The axes of the unknown joint distribution in each stratum."""
        sources = [
            self._get_source(PotentialOutcome(name, world))
            for world, names in self._counterfactual_variables.items()
            for name in names
        ]
        return [*self._factual_variables, *filter_axes(sources)]

    def _get_source(self, outcome: PotentialOutcome) -> ValueSource:
        name, world = outcome
        if isinstance(state := dict(world).get(name), int):
            return state
        worlds = self._counterfactual_variables
        return Axis([*worlds].index(world), variable=name) if name in worlds.get(world, ()) else name

    def _get_shape(self, axes: Sequence[str]) -> list[int]:
        return [len(self.model.variables[get_axis_variable(axis)]) for axis in axes]

    def _count_states(self, axes: Sequence[str]) -> int:
        return prod(self._get_shape(axes))

    def _broadcast_factor(self, factor: Factor) -> Array:
        """Return `factor` with a row for each stratum and a column for each joint state."""
        axes = [*self.covariates, *self._joint_axes]
        return np.broadcast_to(factor.align_axes(axes), self._get_shape(axes)).reshape(
            -1, self._count_states(self._joint_axes)
        )

    @cached_property
    def _evidence_mask(self) -> Array:
        indicators = [
            self._broadcast_factor(build_factor(states, [self._get_source(outcome)]))
            for outcome, states in self.query.evidence
        ]
        return np.asarray(np.prod([self._broadcast_factor(Factor((), np.ones(()))), *indicators], axis=0))

    @cached_property
    def _states(self) -> dict[str, IndexArray]:
        """The state of each axis in each joint state."""
        return dict(zip(self._joint_axes, enumerate_joint_states(self._get_shape(self._joint_axes)), strict=True))

    @cached_property
    def _feasible_mask(self) -> Mask:
        """The joint states that satisfy consistency and any monotonicity assumption."""
        states, allowed = self._states, np.ones(self._count_states(self._joint_axes), bool)
        for world, names in self._counterfactual_variables.items():
            is_factual = np.all([states[name] == state for name, state in world], axis=0)
            for name in names:
                allowed &= ~is_factual | (states[name] == states[str(self._get_source(PotentialOutcome(name, world)))])
        if monotone := self.monotone:
            factual = [(states[monotone.treatment], states[monotone.outcome])]
            counterfactual = [
                (world[0][1], states[str(self._get_source(PotentialOutcome(monotone.outcome, world)))])
                for world in self._counterfactual_variables
            ]
            for (x, y), (other_x, other_y) in combinations([*factual, *counterfactual], 2):
                allowed &= monotone.allows_responses(x, other_x, y, other_y)  # type: ignore[arg-type]
        return allowed

    @cached_property
    def _factual_bounds(self) -> Interval[Array]:
        return self._bound_marginal(self._factual_variables, {})

    def _bound_marginal(self, names: Sequence[str], do: Mapping[str, int]) -> Interval[Array]:
        axes = [*self.covariates, *names]
        lower, upper = self.model.compute_posterior(axes, do=do).compute_distribution(axes)
        shape = (-1, self._count_states(names))
        return Interval(np.nan_to_num(lower).reshape(shape), np.nan_to_num(upper, nan=1.0).reshape(shape))

    def _iter_marginal_constraints(self) -> Iterator[tuple[list[str], Interval[Array]]]:
        """Yield, for each counterfactual world, some axes and bounds on their joint probability with the stratum."""
        for world, names in self._counterfactual_variables.items():
            axes = filter_axes(self._get_source(PotentialOutcome(name, world)) for name in names)
            if self.trial:
                probabilities = self.trial[world].align_axes([*self.covariates, *names])
                probabilities = np.broadcast_to(probabilities, self._get_shape([*self.covariates, *names])).reshape(
                    -1, self._count_states(axes)
                )
                lower, upper = (
                    endpoint.sum(axis=1, keepdims=True) * probabilities for endpoint in self._factual_bounds
                )
                yield axes, Interval(lower, np.where(probabilities.any(axis=1, keepdims=True), upper, np.inf))
                continue
            try:
                yield [*self.query.treatments, *axes], self._bound_joint_with_treatments(world, names)
            except NotIdentifiableError:
                yield (
                    axes,
                    self._bound_marginal(names, {name: state for name, state in world if isinstance(state, int)}),
                )

    def _bound_joint_with_treatments(self, world: World, names: Sequence[str]) -> Interval[Array]:
        """Return the joint distribution of `names` in `world` and the factual treatments, if it is identified."""
        factual = [PotentialOutcome(name) for name in (*self.covariates, *self.query.treatments)]
        joint = compute_counterfactual_joint(self.model, [*factual, *(PotentialOutcome(name, world) for name in names)])
        joint = joint.reshape(self._count_states(self.covariates), -1)
        missing_mass = 1 - joint.sum()
        return Interval(joint, joint + missing_mass if missing_mass > 1e-12 else joint)

    @cached_property
    def _constraints(self) -> tuple[Array, Array, Array, Array]:
        """The constraint matrix, its bounds conditional on the stratum, and each stratum's probability.

        The counterfactual marginals have penalized slack variables, because sampling error can make them infeasible.
        """
        marginals = [(self._factual_variables, self._factual_bounds), *self._iter_marginal_constraints()]
        flat_indices = [
            np.ravel_multi_index([self._states[axis] for axis in axes], self._get_shape(axes)) for axes, _ in marginals
        ]
        sums = np.vstack([indices == np.arange(indices.max() + 1)[:, None] for indices in flat_indices])
        slack = np.eye(len(sums), dtype=np.int8)[:, self._count_states(self._factual_variables) :]
        mass = self._factual_bounds.upper.sum(axis=1, keepdims=True)
        endpoints = zip(*(bounds for _, bounds in marginals), strict=True)
        lower, upper = (np.hstack(endpoint) / np.where(mass > 0, mass, 1) for endpoint in endpoints)
        return np.hstack([sums, slack, -slack]), lower, upper, mass

    def _maximize_expectation(self, values: Array) -> float:
        matrix, lower, upper, mass = self._constraints
        objective = self._evidence_mask * self._broadcast_factor(
            build_factor(values, [self._get_source(target) for target in self.query.targets])
        )
        is_active, slack_count = objective.any(axis=1) & (mass[:, 0] > 0), matrix.shape[1] - objective.shape[1]
        if not is_active.any():
            return 0.0
        penalties = np.full((is_active.sum(), slack_count), -_SLACK_PENALTY * np.abs(objective).max())
        allowed = np.concatenate([self._feasible_mask, np.ones(slack_count, bool)])
        probabilities = solve_linear_programs(
            np.hstack([objective[is_active], penalties]), matrix, lower[is_active], upper[is_active], allowed
        )
        return float((mass[is_active] * objective[is_active] * probabilities[:, : objective.shape[1]]).sum())


def find_covariates(graph: Graph, treatments: Sequence[str], outcomes: set[str]) -> list[str]:
    """Return the non-descendants of `treatments` next to their causal paths, starting at the `outcomes`.

    >>> find_covariates(Graph("A -> X -> M -> Y; B -> M; C -> Y; D -> C"), ["X"], {"Y"})
    ['C', 'B', 'A']
    """
    affected = graph.descendants(treatments) | {*treatments}
    path_nodes = [
        name for name in reversed(graph.topological_order) if name in affected & (graph.ancestors(outcomes) | outcomes)
    ]
    spouses = [spouse for name in path_nodes for spouse in graph.spouses(name)]
    candidates = [*(parent for name in path_nodes + spouses for parent in graph.parents(name)), *spouses]
    return [name for name in dict.fromkeys(candidates) if name not in affected]


def find_path_confounders(graph: Graph, treatment: str, outcome: str) -> list[str]:
    """Return the covariates, without the treatment's own parents unless the graph has latent confounders."""
    return find_covariates(
        graph if graph.bidirected_edges else graph.without_arrows_into(treatment), [treatment], {outcome}
    )
