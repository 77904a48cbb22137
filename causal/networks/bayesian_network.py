"""Discrete causal Bayesian networks: a DAG, and a conditional probability table (CPT) for each variable.

An intervention removes the CPT of its variable (the truncated factorization). A CPT row of zeros marks an empty parent
configuration, one that never occurs in the data. A posterior that depends on such a row is interval-valued.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from causal.exceptions import InvalidDataError, ZeroProbabilityEvidenceError
from causal.factors.factor import REPLICATE_AXIS, Array, Axis, Factor
from causal.factors.posterior import Posterior
from causal.factors.variable import Variable, decode_states
from causal.factors.variable_elimination import contract_factors, contract_scaled
from causal.formatting import format_assignment, format_count, format_list
from causal.graphs.admg import Graph
from causal.graphs.traversal import find_reachable
from causal.interval import Interval
from causal.networks.smoothing import format_evidence_advice, format_gap_advice, is_smoothing_safe

_BOUND_AXIS = Axis("bound")
_MAX_EVIDENCE_TO_MINIMIZE = 30


@dataclass(frozen=True, eq=False, repr=False)
class BayesianNetwork:
    """Variables and their CPTs. The axes of a CPT are the parents, and then the variable itself.

    A fitted network has the `counts` behind each CPT and, for each discretized variable, the `cell_means` of its
    continuous values. CPTs may have a leading REPLICATE_AXIS, which is then the first action axis of every posterior.
    """

    variables: Mapping[str, Variable]
    cpts: Mapping[str, Factor]
    counts: Mapping[str, Factor] = field(default_factory=dict)
    cell_means: Mapping[str, Factor] = field(default_factory=dict)

    @cached_property
    def graph(self) -> Graph:
        edges = [(parent, name) for name in self.variables for parent in self.parents(name)]
        return Graph(nodes=self.variables, directed_edges=edges)

    def parents(self, name: str) -> tuple[str, ...]:
        """Return the parents of `name`, in the order of its CPT's axes."""
        return self._parents[name]

    @cached_property
    def empty_parent_configurations(self) -> dict[str, Factor]:
        """For each CPT that has empty parent configurations, their indicator factor."""
        masks = {name: cpt.values.sum(axis=-1) == 0 for name, cpt in self.cpts.items()}
        return {
            name: Factor(self.cpts[name].variables[:-1], mask.astype(float))
            for name, mask in masks.items()
            if mask.any()
        }

    @cached_property
    def can_smooth(self) -> bool:
        """Whether the network was fitted to counts that would dominate a pseudo-count of 1."""
        return is_smoothing_safe(counts.values for counts in self.counts.values())

    def get_numeric_values(self, name: str) -> Factor:
        """Return the cell means of `name` if it is discretized, and otherwise its states as numbers."""
        return self.cell_means.get(name) or Factor((name,), np.array(self.variables[name].get_numeric_states()))

    def find_ancestral_set(self, names: Iterable[str], intervened: Collection[str] = ()) -> list[str]:
        """Return `names` and their ancestors in the mutilated graph, sorted and without the `intervened` variables."""
        start = {name for name in names if name not in intervened}
        return sorted(start | find_reachable(self._parents, start, excluded=intervened))

    def compute_posterior(
        self,
        variables: Sequence[str],
        evidence: Mapping[str, int] | None = None,
        do: Mapping[str, int] | None = None,
        actions: Sequence[str] = (),
    ) -> Posterior:
        """Return P(variables, evidence | do, do(actions)), by variable elimination on the truncated factorization."""
        evidence, do = evidence or {}, do or {}
        check_evidence_consistency(self.variables, evidence, do)
        assignment = {**evidence, **do}
        intervened = {*do, *actions}
        actions = (*self._replicate_sizes, *actions)
        targets = tuple([name for name in dict.fromkeys(variables) if name not in assignment and name not in actions])
        ancestral_set = self.find_ancestral_set([*targets, *evidence], intervened)
        factors = {name: self.cpts[name].reduce(assignment) for name in ancestral_set}
        shape = [self._replicate_sizes.get(name) or len(self.variables[name]) for name in actions + targets]
        if self.empty_parent_configurations.keys().isdisjoint(factors):
            # Factors that the evidence separates from the targets are a constant, which matters only if it can be 0.
            names = _find_connected_cpts(factors, [*targets, *self._cpts_with_zeros.intersection(factors)])
            mass, _ = contract_scaled([factors[name] for name in names], actions + targets, len(actions))
            lower = np.broadcast_to(mass, shape) if actions else mass
            posterior = Posterior(actions, targets, lower, assignment=assignment)
        else:
            posterior = self._bound_posterior(factors, actions, targets, shape, assignment)
        if not posterior.is_possible.any():
            raise self.build_zero_probability_error(evidence, do)
        return posterior

    def compute_contrast(
        self,
        values: Factor,
        treated: Mapping[str, int],
        control: Mapping[str, int],
        evidence: Mapping[str, int] | None = None,
    ) -> tuple[Interval, tuple[str, ...]]:
        """Return E[values | do(treated), evidence] - E[values | do(control), evidence], and its diagnostics."""
        first, second = (self.compute_posterior(values.variables, evidence, do) for do in (treated, control))
        first_mean, second_mean = (Interval(*map(float, arm.compute_expectation(values))) for arm in (first, second))
        return first_mean - second_mean, tuple(dict.fromkeys(first.diagnostics + second.diagnostics))

    def compute_upper_cpt(self, name: str) -> Factor:
        """Return an entrywise upper bound on the CPT of `name`: its empty parent configurations are rows of ones."""
        cpt, is_empty = self.cpts[name], self.empty_parent_configurations.get(name)
        return cpt if is_empty is None else Factor(cpt.variables, cpt.values + is_empty.values[..., None])

    def fill_empty_configurations(self) -> "BayesianNetwork":
        """Return the network with a uniform row for each empty parent configuration."""
        cpts = dict(self.cpts)
        for name in self.empty_parent_configurations:
            axes, values = self.compute_upper_cpt(name)
            cpts[name] = Factor(axes, values / values.sum(axis=-1, keepdims=True))
        return replace(self, cpts=cpts)

    def build_zero_probability_error(
        self, evidence: Mapping[str, int], do: Mapping[str, int]
    ) -> ZeroProbabilityEvidenceError:
        """Return the error for `evidence` of probability 0, which names a minimal subset that has probability 0."""
        conflict = dict(evidence)
        for name in evidence if len(evidence) <= _MAX_EVIDENCE_TO_MINIMIZE else ():
            subset = {other: state for other, state in conflict.items() if other != name}
            cpts = map(self.compute_upper_cpt, self.find_ancestral_set(subset, do))
            if contract_scaled([cpt.reduce({**subset, **do}) for cpt in cpts], ())[0] == 0:
                conflict = subset
        description = format_assignment(decode_states(self.variables, conflict))
        description += f" after do({format_assignment(decode_states(self.variables, do))})" if do else ""
        if self.counts:
            return ZeroProbabilityEvidenceError(
                f"The evidence {description} never occurs in the data, so the fitted CPTs define no posterior for it. "
                f"{format_evidence_advice(self.can_smooth)}"
            )
        return ZeroProbabilityEvidenceError(
            f"The evidence {description} is impossible: the model gives it probability 0."
        )

    def require_complete_cpts(self, names: Iterable[str], assignment: Mapping[str, int] | None = None) -> None:
        """Raise InvalidDataError if a CPT of `names` has an empty parent configuration that matches `assignment`."""
        for name in names:
            if self._has_empty_configuration(name, assignment or {}):
                raise InvalidDataError(
                    f"{self.describe_empty_configurations(name, assignment)} This method requires every row of the "
                    f"CPT. {format_gap_advice('complete it', self.can_smooth)}"
                )

    def describe_empty_configurations(self, name: str, assignment: Mapping[str, int] | None = None) -> str:
        """Return a sentence on the empty parent configurations of `name` that match `assignment`. One must exist."""
        is_empty = self.empty_parent_configurations[name].reduce(assignment or {})
        configurations = np.argwhere(is_empty.values)
        first = {**(assignment or {}), **dict(zip(is_empty.variables, configurations[0].tolist(), strict=True))}
        parent_states = decode_states(self.variables, {parent: first[parent] for parent in self.parents(name)})
        other_count = len(configurations) - 1
        others = f" (or {format_count(other_count, 'other combination')})" if other_count else ""
        return f"The data never show {name} with {format_assignment(parent_states)}{others}."

    def _has_empty_configuration(self, name: str, assignment: Mapping[str, int]) -> bool:
        is_empty = self.empty_parent_configurations.get(name)
        return is_empty is not None and bool(is_empty.reduce(assignment).values.any())

    def _bound_posterior(
        self,
        factors: Mapping[str, Factor],
        actions: tuple[str, ...],
        targets: tuple[str, ...],
        shape: list[int],
        assignment: Mapping[str, int],
    ) -> Posterior:
        """Bound the posterior, with empty parent configurations as zeros for `lower` and as ones for `upper`."""
        connected = {name: factors[name] for name in _find_connected_cpts(factors, targets)}
        separated = [self.compute_upper_cpt(name).reduce(assignment) for name in factors if name not in connected]
        is_possible = contract_scaled(separated, actions, len(actions))[0] > 0
        incomplete = [name for name in connected if self._has_empty_configuration(name, assignment)]
        stacked = dict(connected)
        for name in incomplete:
            bounds = np.stack([factors[name].values, self.compute_upper_cpt(name).reduce(assignment).values])
            stacked[name] = Factor((_BOUND_AXIS, *factors[name].variables), bounds)
        mass, log_scale = contract_scaled(list(stacked.values()), (*actions, *targets, _BOUND_AXIS), len(actions))
        mass = mass * is_possible.reshape(is_possible.shape + (1,) * (len(targets) + 1))
        lower, upper = np.broadcast_to(mass[..., 0], shape), np.broadcast_to(mass[..., -1], shape)
        if np.array_equal(lower, upper):
            return Posterior(actions, targets, lower, assignment=assignment)
        # With the evidence variables summed out of their own CPTs, the mass short of 1 has reached an empty row.
        for name in connected.keys() & assignment.keys():
            connected[name] = self.cpts[name].marginalize_to(self.cpts[name].variables[:-1]).reduce(assignment)
        assigned_mass = contract_factors(list(connected.values()), actions)
        unassigned_mass: Array = np.where(log_scale == 0, np.maximum(1 - assigned_mass, 0) + 1e-15, np.inf)
        sentences = [self.describe_empty_configurations(name, assignment) for name in incomplete[:3]]
        sentences += [f"The CPTs of {format_list(incomplete[3:])} have empty rows too."] if incomplete[3:] else []
        sentences.append(format_gap_advice("close the range", self.can_smooth))
        return Posterior(actions, targets, lower, upper, unassigned_mass, assignment, (" ".join(sentences),))

    @cached_property
    def _cpts_with_zeros(self) -> frozenset[str]:
        return frozenset(name for name, cpt in self.cpts.items() if not cpt.values.all())

    @cached_property
    def _parents(self) -> dict[str, tuple[str, ...]]:
        return {
            name: tuple(axis for axis in cpt.variables[:-1] if axis != REPLICATE_AXIS)
            for name, cpt in self.cpts.items()
        }

    @cached_property
    def _replicate_sizes(self) -> dict[str, int]:
        first_axes = {cpt.variables[0]: len(cpt.values) for cpt in self.cpts.values()}
        return {REPLICATE_AXIS: first_axes[REPLICATE_AXIS]} if REPLICATE_AXIS in first_axes else {}

    def __repr__(self) -> str:
        return f"BayesianNetwork({str(self.graph)!r})"


def check_evidence_consistency(
    variables: Mapping[str, Variable], evidence: Mapping[str, int], do: Mapping[str, int]
) -> None:
    """Raise ZeroProbabilityEvidenceError if `evidence` and `do` assign different states to one variable."""
    for name, state_index in do.items():
        if evidence.get(name, state_index) != state_index:
            intervention, observation = (f"{name}={variables[name].states[states[name]]}" for states in (do, evidence))
            raise ZeroProbabilityEvidenceError(
                f"The evidence {observation} is impossible after do({intervention}). For the units with "
                f"{observation}, ask the counterfactual P(Y[{intervention}] | {observation})."
            )


def _find_connected_cpts(factors: Mapping[str, Factor], start: Collection[str]) -> list[str]:
    """Return the sorted names of the `factors` that shared variables connect to those of `start`."""
    neighbors = {name: [name] for name in factors}
    for name, factor in factors.items():
        for axis in factor.variables:
            if axis != name and axis in neighbors:
                neighbors[axis].append(name)
                neighbors[name].append(axis)
    return sorted(find_reachable(neighbors, start))
