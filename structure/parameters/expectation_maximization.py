"""Expected counts for rows with missing values, by expectation maximization (EM).

Values are assumed missing at random: missingness may depend on the observed values of the row, but not on the missing
value itself. The E-step distributes each incomplete row over its completions by their posterior under the current CPTs,
and the M-step refits the CPTs to those counts. No row is dropped.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from causal.diagnostics import format_parameter
from causal.exceptions import ResourceLimitError
from causal.factors.factor import Array, Axis, Factor
from causal.factors.marginals import compute_factor_marginals
from causal.factors.variable_elimination import plan_contraction
from causal.formatting import format_list
from causal.graphs.traversal import find_connected_components
from structure.tables.contingency import Counts
from structure.tables.dataset import MISSING_CODE, Codes, build_dataset

MAX_ITERATION_CELLS = 5 * 10**9
"""The maximum number of factor entries in one EM iteration, summed over the incomplete rows."""

CASE_AXIS = Axis("case")
_CELLS_PER_BATCH = 2**22
_MAX_ITERATIONS = 300
_CONVERGENCE_TOLERANCE = 1e-7


def normalize_rows(counts: Array) -> Array:
    """Return `counts` normalized along the last axis. A row of zeros stays zero."""
    return np.asarray(counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1e-300))


def build_evidence_factor(name: str, state_count: int, codes: Codes) -> Factor:
    """Return the indicator of the states of `name` that each case allows: all of them if its value is missing."""
    is_allowed = (codes == np.arange(state_count)[:, None]) | (codes == MISSING_CODE)
    return Factor((name, CASE_AXIS), is_allowed.astype(float))


def compute_expected_counts(
    counts: Counts, complete_counts: Mapping[str, Factor], pseudo_count: float
) -> dict[str, Factor]:
    """Return each family's expected counts over all rows, given its `complete_counts` over its complete cases."""
    expected_counts = dict(complete_counts)
    incomplete = {
        name
        for name in complete_counts
        if counts.dataset.report.blank.get(name) or counts.dataset.codes[name].min() == MISSING_CODE
    }
    # Incomplete columns that share a CPT must be imputed jointly. Separate components are independent problems.
    for component in find_connected_components(
        sorted(incomplete), (factor.variables for factor in complete_counts.values())
    ):
        children = sorted(
            name for name, factor in complete_counts.items() if not component.isdisjoint(factor.variables)
        )
        families = [complete_counts[name] for name in children]
        expected_counts |= zip(
            children, _Component.from_counts(counts, families, component).run_em(pseudo_count), strict=True
        )
    return expected_counts


@dataclass(frozen=True)
class _Component:
    """The families that involve a connected set of incomplete columns, and the rows with a missing value in one."""

    complete_counts: Sequence[Factor]
    incomplete_columns: Sequence[str]
    sizes: Mapping[str, int]
    codes: Mapping[str, Codes]
    weights: Array

    @staticmethod
    def from_counts(counts: Counts, families: Sequence[Factor], component: frozenset[str]) -> "_Component":
        dataset = counts.dataset
        has_missing = np.logical_or.reduce([dataset.codes[name] == MISSING_CODE for name in component])
        complete_cases = counts.reweight(counts.weights * ~has_missing)
        rows = has_missing & (counts.weights > 0)
        variables = {name: dataset.variables[name] for family in families for name in family.variables}
        incomplete_cases = build_dataset(
            variables, {name: dataset.codes[name][rows] for name in variables}, counts.weights[rows]
        )
        sizes = {name: len(variable) for name, variable in variables.items()}
        return _Component(
            [complete_cases.tabulate(family.variables) for family in families],
            sorted(component),
            sizes,
            incomplete_cases.codes,
            incomplete_cases.weights,
        )

    def run_em(self, pseudo_count: float) -> list[Factor]:
        """Return the expected counts of each family at convergence."""
        if not self.weights.size:
            return list(self.complete_counts)
        shapes = [family.values.shape for family in self.complete_counts]
        offsets = np.cumsum([family.values.size for family in self.complete_counts])[:-1]
        batch_size = self._choose_batch_size()

        def to_cpts(flat: Array, smoothing: float) -> list[Array]:
            return [
                normalize_rows(part.reshape(shape) + smoothing)
                for part, shape in zip(np.split(flat, offsets), shapes, strict=True)
            ]

        def run_iteration(flat: Array) -> tuple[Array, float]:
            cpts = to_cpts(flat, pseudo_count + 1e-12)
            imputed_counts, log_likelihood = self._run_e_step(cpts, batch_size)
            for family, cpt in zip(self.complete_counts, cpts, strict=True):
                log_likelihood += float(((family.values + pseudo_count) * np.log(cpt)).sum())
            return complete_counts + imputed_counts, log_likelihood

        complete_counts = np.concatenate([family.values.ravel() for family in self.complete_counts])
        converged = _find_fixed_point(run_iteration, complete_counts + 0.5)
        converged[converged < 1e-6 * self.weights.min()] = 0
        parts = zip(self.complete_counts, np.split(converged, offsets), strict=True)
        return [Factor(family.variables, part.reshape(family.values.shape)) for family, part in parts]

    def _choose_batch_size(self) -> int:
        """Return the number of rows to process at once."""
        factors = self._build_factors([family.values for family in self.complete_counts], slice(0, 1))[0]
        cells_per_case = max(1, sum(step.entry_count for step in plan_contraction(factors, (CASE_AXIS,)).steps))
        if cells_per_case * len(self.weights) > MAX_ITERATION_CELLS:
            raise ResourceLimitError(
                f"An EM iteration over the missing values of {format_list(self.incomplete_columns, max_items=5)} "
                f"would exceed the limit of {MAX_ITERATION_CELLS:,} cells. Use fewer {format_parameter('columns')} "
                f"or a lower {format_parameter('max_parents')}, or fill some values with {format_parameter('blank')}."
            )
        return max(1, _CELLS_PER_BATCH // cells_per_case)

    def _run_e_step(self, cpts: Sequence[Array], batch_size: int) -> tuple[Array, float]:
        """Return the flattened expected counts of the incomplete rows, and their log-likelihood."""
        totals, log_likelihood = [np.zeros(cpt.size) for cpt in cpts], 0.0
        for start in range(0, len(self.weights), batch_size):
            rows = slice(start, start + batch_size)
            factors, cpt_indices = self._build_factors(cpts, rows)
            posteriors, log_total = compute_factor_marginals(
                factors, case_weights=Factor((CASE_AXIS,), self.weights[rows])
            )
            log_likelihood += log_total
            for total, flat_indices, posterior in zip(totals, cpt_indices, posteriors, strict=False):
                total += np.bincount(flat_indices.ravel(), posterior.values.ravel(), len(total))
        return np.concatenate(totals), log_likelihood

    def _build_factors(self, cpts: Sequence[Array], rows: slice) -> tuple[list[Factor], list[NDArray[np.intp]]]:
        """Return the CPTs reduced by each row's values, followed by its evidence factors; and the CPT indices used."""
        factors, cpt_indices = [], []
        for (axes, _), cpt in zip(self.complete_counts, cpts, strict=True):
            missing_axes = tuple(name for name in axes if name in self.incomplete_columns)
            observed_axes = tuple(name for name in axes if name not in self.incomplete_columns)
            flat_indices = Factor(axes, np.arange(cpt.size).reshape(cpt.shape)).align_axes(missing_axes + observed_axes)  # type: ignore[arg-type]
            selector: Any = (..., *(self.codes[name][rows] for name in observed_axes))
            cpt_indices.append(flat_indices[selector].astype(np.intp))
            factors.append(
                Factor((*missing_axes, CASE_AXIS) if observed_axes else missing_axes, cpt.ravel()[cpt_indices[-1]])
            )
        factors += [
            build_evidence_factor(name, self.sizes[name], self.codes[name][rows]) for name in self.incomplete_columns
        ]
        return factors, cpt_indices


def _find_fixed_point(step: Callable[[Array], tuple[Array, float]], start: Array) -> Array:
    """Iterate `step` to convergence, with SQUAREM (Varadhan and Roland) wherever it raises the objective."""
    current = start
    for _ in range(_MAX_ITERATIONS):
        first_step, _ = step(current)
        second_step, objective = step(first_step)
        first_difference, second_difference = first_step - current, second_step - 2 * first_step + current
        if (
            np.abs(second_step - first_step).sum() < _CONVERGENCE_TOLERANCE * second_step.sum()
            or not second_difference.any()
        ):
            return second_step
        step_length = max(1.0, float(np.linalg.norm(first_difference) / np.linalg.norm(second_difference)))
        extrapolated, extrapolated_score = step(
            np.maximum(
                current + 2 * step_length * first_difference + step_length**2 * second_difference, second_step / 100
            )
        )
        current = extrapolated if extrapolated_score >= objective else second_step
    return current
