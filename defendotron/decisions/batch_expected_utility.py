"""Expected utility for many rows of evidence at once. The rows become the replicate axis of the network's CPTs.

A variable that is observed in every row is instantiated in the CPTs that contain it. A variable with missing values
gets virtual evidence: an observed child whose CPT is the indicator of the row's state, or 1 where it is missing.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from math import prod

import numpy as np

from causal.exceptions import ResourceLimitError, ZeroProbabilityEvidenceError
from causal.factors.factor import REPLICATE_AXIS, Array, Axis, Factor, ravel_codes
from causal.factors.variable import Variable
from causal.factors.variable_elimination import plan_contraction
from causal.inference.pgmpy_elimination import MAX_PGMPY_RECORDS, check_pgmpy_limit
from causal.networks.bayesian_network import BayesianNetwork
from causal.networks.protocol import CausalModel
from defendotron.decisions.expected_utility import UtilityBounds, compute_expected_utilities
from defendotron.decisions.influence_diagram import Evidence
from defendotron.decisions.problem import DecisionProblem
from structure.tables.dataset import MISSING_CODE, Codes

EvidenceColumns = Mapping[str, Codes]
Batch = tuple[slice, CausalModel, Evidence]
"""A range of rows, with the model and the evidence that represent them."""

_ROWS_PER_BATCH = 2**13
_CELLS_PER_BATCH = 2**22


def compute_row_utilities(
    problem: DecisionProblem, model: CausalModel, columns: EvidenceColumns, row_count: int
) -> UtilityBounds:
    """Return the expected utilities, with axes of rows and of actions. A row of probability 0 is NaN."""
    lower, upper = np.full((2, row_count, prod(problem.action_shape), 1), np.nan)
    if not row_count:
        return UtilityBounds(lower, lower)
    columns = {name: codes for name, codes in columns.items() if codes.max(initial=MISSING_CODE) != MISSING_CODE}
    if problem.backend == "pgmpy":
        check_pgmpy_limit(row_count, MAX_PGMPY_RECORDS, "queries for the distinct records")
    if isinstance(model, BayesianNetwork):
        batches = _iter_network_batches(problem, model, columns, row_count)
    else:
        batches = _iter_single_rows(model, columns, row_count)
    for rows, batch_model, evidence in batches:
        try:
            lower[rows], upper[rows] = compute_expected_utilities(problem, batch_model, evidence)
        except ZeroProbabilityEvidenceError:
            continue  # Every row of the batch has probability 0.
    return UtilityBounds(lower, lower if np.array_equal(lower, upper, equal_nan=True) else upper)


def _iter_single_rows(model: CausalModel, columns: EvidenceColumns, row_count: int) -> Iterator[Batch]:
    for row in range(row_count):
        evidence = {name: int(codes[row]) for name, codes in columns.items() if codes[row] != MISSING_CODE}
        yield slice(row, row + 1), model, evidence


def _iter_network_batches(
    problem: DecisionProblem, network: BayesianNetwork, columns: EvidenceColumns, row_count: int
) -> Iterator[Batch]:
    queried = {name for factor in problem.get_utility_factors(network) for name in factor.variables}
    queried.update(problem.stage_observations)
    complete = {name for name, codes in columns.items() if name not in queried and codes.min() != MISSING_CODE}
    names = network.find_ancestral_set([*columns, *queried], problem.decisions)
    evidence = {name if name in complete else _name_virtual_node(name): 0 for name in columns}

    def build_batch(rows: slice) -> BayesianNetwork:
        return _instantiate_network(network, names, {name: codes[rows] for name, codes in columns.items()}, complete)

    def count_entries(batch: BayesianNetwork) -> list[int]:
        factors = [cpt.reduce(evidence) for cpt in batch.cpts.values()]
        return [step.entry_count for step in plan_contraction(factors, (REPLICATE_AXIS, *problem.decisions)).steps]

    max_entry_count = max(prod(problem.action_shape), *count_entries(build_batch(slice(1))))
    batch_size = min(max(_CELLS_PER_BATCH // max_entry_count, 1), _ROWS_PER_BATCH)
    # The elimination order defers the CPTs that have a row axis, which can make the intermediate factors much larger.
    first_batch = build_batch(slice(batch_size))
    should_broadcast = _is_cheaper(
        lambda: count_entries(_broadcast_cpts(first_batch, min(batch_size, row_count))),
        lambda: count_entries(first_batch),
    )
    for start in range(0, row_count, batch_size):
        rows = slice(start, min(start + batch_size, row_count))
        batch = build_batch(rows) if start else first_batch
        yield rows, _broadcast_cpts(batch, rows.stop - start) if should_broadcast else batch, evidence


def _is_cheaper(count_candidate: Callable[[], list[int]], count_baseline: Callable[[], list[int]]) -> bool:
    try:
        return sum(count_candidate()) < sum(count_baseline())
    except ResourceLimitError:
        return True


def _name_virtual_node(name: str) -> str:
    return Axis("virtual evidence", name)


def _broadcast_cpts(network: BayesianNetwork, row_count: int) -> BayesianNetwork:
    """Return `network` with a row axis in every CPT. The new arrays are views."""
    cpts = {
        name: Factor((REPLICATE_AXIS, *axes), np.broadcast_to(values, (row_count, *values.shape)))
        for name, (axes, values) in network.cpts.items()
        if axes[0] != REPLICATE_AXIS
    }
    return replace(network, cpts={**network.cpts, **cpts})


def _instantiate_network(
    network: BayesianNetwork, names: Collection[str], columns: EvidenceColumns, complete: Collection[str]
) -> BayesianNetwork:
    """Return the network in which each row's evidence is state 0 of every `complete` variable and virtual node."""
    variables = dict(network.variables)
    cpts = {name: _instantiate_cpt(network.cpts[name], columns, complete) for name in names}
    for name, codes in columns.items():
        node = name if name in complete else _name_virtual_node(name)
        variables[node] = Variable(node, ("match", "mismatch"))
        if name not in complete:
            # MISSING_CODE is -1, so it selects the last likelihood vector, which is all ones.
            likelihoods = np.vstack([np.eye(len(variables[name])), np.ones(len(variables[name]))])
            values = _take_rows(np.stack([likelihoods, 1 - likelihoods], axis=-1), codes)
            cpts[node] = Factor((REPLICATE_AXIS, name, node), values)
    return BayesianNetwork(variables, cpts, cell_means=network.cell_means)


def _instantiate_cpt(cpt: Factor, columns: EvidenceColumns, complete: Collection[str]) -> Factor:
    """Return `cpt` reduced to each row's states of the `complete` variables."""
    observed = [name for name in cpt.variables if name in complete]
    if not observed:
        return cpt
    axes, values = cpt
    if axes[-1] in complete:
        values = np.stack([values, np.maximum(values.sum(axis=-1, keepdims=True) - values, 0)], axis=-1)
    values = np.moveaxis(values, [axes.index(name) for name in observed], range(len(observed)))
    flat_indices = ravel_codes([columns[name] for name in observed], values.shape[: len(observed)])
    values = _take_rows(values.reshape(-1, *values.shape[len(observed) :]), flat_indices)
    return Factor((REPLICATE_AXIS, *(name for name in axes[:-1] if name not in complete), axes[-1]), values)


def _take_rows(values: Array, indices: Codes) -> Array:
    """Return `values[indices]` with the row axis contiguous in memory, which makes NumPy's inner loops long."""
    return np.moveaxis(np.ascontiguousarray(np.moveaxis(values, 0, -1)).take(indices, axis=-1), -1, 0)
