"""Abduction: the constraints that the evidence places on the exogenous noise.

A noise term is recovered if it is the only unknown in an observed equation, or if a system of linear equations
determines it. Recovered values are substituted. The remaining constraints fall into groups that share no noise, and a
query needs only the groups whose noise it depends on.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from causal.exceptions import ZeroProbabilityEvidenceError
from causal.formatting import format_list, format_number
from causal.graphs.traversal import find_connected_components
from causal.scm.computation_graph import NodeValues
from causal.scm.distributions import Categorical
from causal.scm.inversion import invert_equation
from causal.scm.linear_gaussian import GaussianPosterior, is_linear
from causal.scm.parallel_worlds import EvidenceConstraint, ParallelWorlds


class EvidenceGroup(NamedTuple):
    """A connected component of constraints, which are adjacent if they share a noise node."""

    constraints: list[EvidenceConstraint]
    noise: list[int]


class Abduction:
    """`recovered` holds the noise values that the evidence determines, and `groups` the remaining constraints."""

    def __init__(self, worlds: ParallelWorlds, constraints: Sequence[EvidenceConstraint]) -> None:
        self.worlds = worlds
        self.recovered: NodeValues = {}
        while True:
            self._check_constant_constraints(constraints)
            constraints = [constraint for constraint in constraints if constraint.test_node not in worlds.constants]
            recovered, constraints = recover_noise(worlds, constraints, {})
            if not recovered:
                recovered, constraints = self._solve_linear_systems(constraints)
            if not recovered:
                break
            self.recovered |= {node: float(value) for node, value in recovered.items()}
            new_nodes = worlds.substitute_sources([constraint.test_node for constraint in constraints], recovered)
            constraints = [c._replace(node=new_nodes[c.node], test_node=new_nodes[c.test_node]) for c in constraints]
        self.groups = group_constraints(worlds, constraints)

    def find_relevant_groups(self, outputs: Collection[int]) -> list[EvidenceGroup]:
        """Return the groups that constrain a noise ancestor of `outputs`."""
        noise = set(self.worlds.find_noise_ancestors(outputs))
        return [group for group in self.groups if not noise.isdisjoint(group.noise)]

    def _check_constant_constraints(self, constraints: Iterable[EvidenceConstraint]) -> None:
        for constraint in constraints:
            if self.worlds.constants.get(constraint.test_node, 1) != 1:
                value = self.worlds.evaluate_finite([constraint.node], {})[constraint.node]
                reason = f"the equations give {constraint.event.name}={value:.10g}"
                raise build_impossible_error(self.worlds, [constraint], reason)

    def _solve_linear_systems(
        self, constraints: list[EvidenceConstraint]
    ) -> tuple[NodeValues, list[EvidenceConstraint]]:
        """Return the noise that the linear constraints determine jointly, and the constraints that remain."""
        worlds, recovered, consumed = self.worlds, {}, set()
        for group in group_constraints(worlds, [c for c in constraints if is_linear(worlds, c)]):
            posterior = GaussianPosterior(worlds, *group)
            if posterior.is_inconsistent.any():
                inconsistent = [group.constraints[index] for index in np.flatnonzero(posterior.is_inconsistent)]
                raise build_impossible_error(worlds, inconsistent, "no values of the noise satisfy those equations")
            for node, mean, sd in zip(group.noise, posterior.mean, posterior.sd, strict=True):
                if sd == 0 and not worlds.get_distribution(node).is_in_support(mean):
                    raise _build_support_error(worlds, group.constraints, node, mean)
                if sd == 0:
                    recovered[node] = mean
            consumed |= {c for c in group.constraints if recovered.keys() >= set(worlds.find_noise_ancestors([c.node]))}
        return recovered, [constraint for constraint in constraints if constraint not in consumed]


def recover_noise(
    worlds: ParallelWorlds, constraints: Sequence[EvidenceConstraint], columns: NodeValues
) -> tuple[NodeValues, list[EvidenceConstraint]]:
    """Return the noise that single equations determine, and the constraints that remain.

    With `columns` the evidence is that of many units, and a noise value is NaN for those where it is not determined.
    """
    known = dict(columns)
    consumed: set[EvidenceConstraint] = set()
    ancestors = {constraint: worlds.find_noise_ancestors([constraint.test_node]) for constraint in constraints}
    while True:
        previous_count = len(consumed)
        for constraint in constraints:
            unknown = [node for node in ancestors[constraint] if node not in known]
            if len(unknown) != 1:
                continue
            if not np.isnan(value := _find_unique_solution(worlds, constraint, unknown[0], known)).all():
                known[unknown[0]] = value
                consumed.add(constraint)
        if len(consumed) == previous_count:
            recovered = {node: value for node, value in known.items() if node not in columns}
            return recovered, [constraint for constraint in constraints if constraint not in consumed]


def _find_unique_solution(worlds: ParallelWorlds, constraint: EvidenceConstraint, noise: int, known: NodeValues) -> Any:
    """Return the value of `noise` that satisfies `constraint`, or NaN where there is not exactly one."""
    distribution = worlds.get_distribution(noise)
    observed = worlds.evaluate_node(constraint.value_node, known)
    if isinstance(distribution, Categorical):
        states = np.flatnonzero(distribution.probabilities).astype(float)
        candidates = {noise: states.reshape(-1, *[1] * observed.ndim)}
        is_satisfied = worlds.evaluate_node(constraint.test_node, known | candidates) == 1
        return np.where(is_satisfied.sum(axis=0) == 1, states[is_satisfied.argmax(axis=0)], np.nan)
    if not worlds.is_continuous_equality(constraint):
        return np.nan
    solution = invert_equation(worlds, constraint.node, observed, noise, known)
    unique_root: Any = np.nan
    has_several = False
    for index, (value, _) in enumerate(solution.roots):
        root = value if (in_support := distribution.is_in_support(value)).all() else np.where(in_support, value, np.nan)
        if index:
            has_several = has_several | (in_support & ~np.isnan(unique_root))
        unique_root = np.fmax(unique_root, root) if index else root
    is_ambiguous = has_several | solution.is_flat | solution.is_incomplete
    if observed.ndim == 0 and not is_ambiguous and np.isnan(unique_root):
        if outside_support := [root.value for root in solution.roots if np.isfinite(root.value)]:
            raise _build_support_error(worlds, [constraint], noise, outside_support[0])
        raise build_impossible_error(worlds, [constraint], f"no value of {worlds.nodes[noise].label} gives it")
    return np.where(is_ambiguous, np.nan, unique_root) if np.any(is_ambiguous) else unique_root


def group_constraints(
    worlds: ParallelWorlds, constraints: Sequence[EvidenceConstraint], known: Collection[int] = ()
) -> list[EvidenceGroup]:
    """Return the connected components of `constraints`, which are linked by shared noise that is not `known`."""
    constraints_by_noise: dict[int, list[int]] = {}
    ancestors = [set(worlds.find_noise_ancestors([c.test_node])).difference(known) for c in constraints]
    for index, noise in enumerate(ancestors):
        for node in noise:
            constraints_by_noise.setdefault(node, []).append(index)
    return [
        EvidenceGroup(
            [constraints[index] for index in sorted(component)],
            sorted({node for index in component for node in ancestors[index]}),
        )
        for component in find_connected_components(range(len(constraints)), constraints_by_noise.values())
    ]


def format_constraints(constraints: Iterable[EvidenceConstraint]) -> str:
    """Return the events of `constraints` as a list in prose."""
    return format_list(constraint.event for constraint in constraints)


def build_impossible_error(
    worlds: ParallelWorlds, constraints: Sequence[EvidenceConstraint], reason: str
) -> ZeroProbabilityEvidenceError:
    """Return the error for `constraints`, which cannot hold together with the rest of the evidence."""
    events = {constraint.event for constraint in constraints}
    others = [constraint for constraint in worlds.constraints if constraint.event not in events]
    context = f" together with {format_constraints(others)}" if others else ""
    return ZeroProbabilityEvidenceError(
        f"The evidence {format_constraints(constraints)} is impossible{context}: {reason}. "
        "Correct or remove an observation."
    )


def _build_support_error(
    worlds: ParallelWorlds, constraints: Sequence[EvidenceConstraint], noise: int, value: Any
) -> ZeroProbabilityEvidenceError:
    name = worlds.nodes[noise].label
    reason = f"it requires {name}={format_number(float(value))}, and {name} is {worlds.get_distribution(noise)}"
    return build_impossible_error(worlds, constraints, reason)
