"""The linear program of Balke and Pearl (1997) for an unidentified c-factor.

The unknowns are the probabilities of each response type and natural treatment, at each state of the treatment's
parents. The identified distribution and the c-factor are both linear in them. Covariates that are parents of every
variable split the program into one per stratum.
"""

from collections.abc import Mapping
from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np

from causal.bounds.response_functions import ResponseTypes, count_response_types, enumerate_joint_states
from causal.bounds.support_caching import SupportCachingSolver
from causal.bounds.unidentified_factor import Names, UnidentifiedFactor, count_joint_states
from causal.factors.factor import Array, Factor, ravel_codes
from causal.factors.variable import Variable

MAX_UNKNOWNS = 8_000
"""The maximum number of unknowns, summed over strata."""

MAX_MATRIX_ENTRIES = 2_000_000
"""The maximum size of the constraint matrix of one stratum."""

_FEASIBILITY_TOLERANCE = 1e-10


class ProgramLayout(NamedTuple):
    """The variables of one stratum's program, in hashable form.

    Attributes:
        external: The covariates and instruments that do not define the strata.
        treatment_parents: Those of `external` on which the treatments depend.
        treatments: The confounded parents of the responses.
        inputs: The covariates in `external`, and the treatments.
        response_parents: Each response and its parents, in topological order.
        sizes: Each variable and its number of states.
    """

    external: Names
    treatment_parents: Names
    treatments: Names
    inputs: Names
    response_parents: tuple[tuple[str, Names], ...]
    sizes: tuple[tuple[str, int], ...]

    @property
    def responses(self) -> Names:
        return tuple(name for name, _ in self.response_parents)

    def count_states(self, names: Names) -> int:
        return prod(map(dict(self.sizes).__getitem__, names))

    def is_within_limits(self, stratum_count: int) -> bool:
        type_count = count_response_types(dict(self.response_parents), dict(self.sizes), MAX_UNKNOWNS)
        if type_count is None:
            return False
        level_count = self.count_states(self.treatment_parents)
        observed_count = self.count_states(self.external + self.treatments + self.responses)
        unknown_count = type_count * level_count * self.count_states(self.treatments) + observed_count
        constraint_count = observed_count + type_count * (level_count - 1)
        return unknown_count * stratum_count <= MAX_UNKNOWNS and unknown_count * constraint_count <= MAX_MATRIX_ENTRIES


class StratumProgram:
    """The program of one stratum. Its unknowns are the type probabilities, and a surplus for each lower bound."""

    def __init__(self, layout: ProgramLayout) -> None:
        self.layout = layout
        types = ResponseTypes.from_parents(dict(layout.response_parents), dict(layout.sizes))
        self.response_count, self.treatment_count = map(layout.count_states, (layout.responses, layout.treatments))
        self.response_indices = types.compute_flat_indices(layout.inputs, types.parents).T % self.response_count
        level_count, level_size = layout.count_states(layout.treatment_parents), self.treatment_count * len(types)

        # An observed entry involves only the unknowns with its state of the treatments and of their parents.
        observed_axes, block_axes = layout.external + layout.treatments, layout.treatment_parents + layout.treatments
        states = dict(zip(observed_axes, enumerate_joint_states(types.get_shape(observed_axes)), strict=True))
        blocks = ravel_codes([states[name] for name in block_axes], types.get_shape(block_axes))
        self.incidence = types.build_constraint_matrix(observed_axes)
        by_block = np.zeros((len(self.incidence), level_count * self.treatment_count, len(types)))
        by_block[np.arange(len(by_block)), blocks.repeat(self.response_count)] = self.incidence
        observed = by_block.reshape(len(by_block), -1)

        # The distribution of types is the same at every level of the treatment's parents, and sums to 1.
        type_sums = np.tile(np.eye(len(types) if level_count > 1 else 0, len(types)), self.treatment_count)
        independence = np.kron(np.eye(level_count)[1:] - np.eye(level_count)[0], type_sums)
        structural = np.vstack([independence, np.arange(observed.shape[1]) < level_size])
        matrix = np.block(
            [[observed, -np.eye(len(observed))], [structural, np.zeros((len(structural), len(observed)))]]
        )
        self.structural_right_side = np.eye(len(structural))[-1]
        self.exact_solver = SupportCachingSolver(matrix)
        self.relaxed_solver = SupportCachingSolver(np.column_stack([matrix, np.arange(len(matrix)) < len(observed)]))

    def compute_infeasibility(self, lower_bounds: Array) -> Array:
        """Return, per stratum, the smallest amount whose subtraction from all `lower_bounds` makes them feasible."""
        if not self.layout.external:
            return np.zeros(len(lower_bounds))
        objectives = np.zeros((len(lower_bounds), self.relaxed_solver.matrix.shape[1]))
        objectives[:, -1] = -1
        infeasibility = self.relaxed_solver.solve(objectives, self._build_right_sides(lower_bounds))[:, -1]
        return np.where(infeasibility > _FEASIBILITY_TOLERANCE, infeasibility, 0.0)

    def maximize_objective(self, objective: Array, lower_bounds: Array) -> Array:
        """Return, per stratum, the feasible P(responses | do(inputs)) that maximizes its product with `objective`."""
        input_indices = np.arange(len(self.response_indices))[:, None]
        type_values = objective[:, input_indices, self.response_indices].sum(axis=1)
        solve = self._solve_program if self.layout.external else self._solve_greedily
        c_factor = np.zeros(objective.shape)
        indices = (np.arange(len(c_factor))[:, None, None], input_indices, self.response_indices)
        np.add.at(c_factor, indices, solve(type_values, lower_bounds)[:, None])
        return c_factor

    def _solve_program(self, type_values: Array, lower_bounds: Array) -> Array:
        """Return the optimal distribution of types. It sums to 1, so a constant shift of the values has no effect."""
        stratum_count, type_count = type_values.shape
        level_size = self.treatment_count * type_count
        objectives = np.zeros((stratum_count, self.exact_solver.matrix.shape[1]))
        objectives[:, :level_size] = np.tile(type_values - type_values.min(axis=1, keepdims=True), self.treatment_count)
        solution = self.exact_solver.solve(objectives, self._build_right_sides(lower_bounds))[:, :level_size]
        return np.asarray(solution.reshape(stratum_count, self.treatment_count, type_count).sum(axis=1))

    def _solve_greedily(self, type_values: Array, lower_bounds: Array) -> Array:
        """Without external variables the observed entries are disjoint events, so each is optimized separately."""
        strata, probabilities = np.arange(len(lower_bounds)), np.zeros(type_values.shape)
        best_types = np.where(self.incidence, type_values[:, None], -np.inf).argmax(axis=-1)
        np.add.at(probabilities, (strata[:, None], best_types), lower_bounds)
        probabilities[strata, type_values.argmax(axis=1)] += np.maximum(1 - lower_bounds.sum(axis=1), 0)
        return probabilities

    def _build_right_sides(self, lower_bounds: Array) -> Array:
        return np.hstack([lower_bounds, np.tile(self.structural_right_side, (len(lower_bounds), 1))])


_get_stratum_program = lru_cache(maxsize=8)(StratumProgram)


class LinearProgram(NamedTuple):
    """The program for each joint state of `strata`. It is sharp if it encodes every constraint of the graph."""

    stratum_program: StratumProgram
    strata: Names
    is_sharp: bool

    @staticmethod
    def from_factor(factor: UnidentifiedFactor, variables: Mapping[str, Variable]) -> "LinearProgram | None":
        """Return the tightest program for `factor` that is within the size limits, or None if there is none."""
        graph, covariates, treatment_parents = factor.factorization.graph, factor.covariates, factor.treatment_parents
        shared = [name for name in covariates if all(name in graph.parents(node) for node in factor.responses)]
        separable = tuple(name for name in shared if name in treatment_parents or not treatment_parents)
        for strata in (separable, covariates):
            external = tuple(name for name in covariates + factor.instruments if name not in strata)
            layout = ProgramLayout(
                external,
                tuple(name for name in external if name in treatment_parents),
                factor.treatments,
                tuple(name for name in external if name in covariates) + factor.treatments,
                tuple(
                    (node, tuple(parent for parent in graph.parents(node) if parent not in strata))
                    for node in factor.responses
                ),
                tuple((name, len(variables[name])) for name in factor.axes),
            )
            if layout.is_within_limits(count_joint_states(variables, strata)):
                return LinearProgram(_get_stratum_program(layout), strata, factor.is_saturated and strata == separable)
        return None

    @property
    def axes(self) -> Names:
        """The axes of the c-factor that is optimized."""
        return self.strata + self.stratum_program.layout.inputs + self.stratum_program.layout.responses

    def relax_lower_bounds(self, observed: Factor) -> tuple[Array, bool]:
        """Return each stratum's lower bounds, less twice its infeasibility, and whether any stratum was infeasible."""
        layout = self.stratum_program.layout
        values = observed.align_axes(self.strata + layout.external + layout.treatments + layout.responses)
        lower_bounds = values.reshape(layout.count_states(self.strata), -1)
        infeasibility = self.stratum_program.compute_infeasibility(lower_bounds)
        return np.maximum(lower_bounds - 2 * infeasibility[:, None], 0), bool(infeasibility.any())
