"""Selection and intersection of bounds on an interventional query that is not identifiable.

Manski's natural bounds are always valid. The graph tightens them, because only the unidentified c-factor needs to be
bounded. A linear program over that c-factor tightens them further if it is within the size limits, and its bounds are
sharp if it encodes every constraint of the graph.
"""

from dataclasses import replace
from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np

from causal.bounds.balke_pearl import LinearProgram
from causal.bounds.bounded_posterior import BoundedPosterior, LinearPosterior
from causal.bounds.instrument_graph import build_instrument_graph
from causal.bounds.unidentified_factor import UnidentifiedFactor, compute_manski_bounds, count_joint_states, get_shape
from causal.factors.factor import Array, Axis, Factor
from causal.factors.posterior import Posterior
from causal.formatting import format_list
from causal.graphs.admg import Graph
from causal.graphs.d_separation import find_ancestors_within
from causal.identification.derivation import format_query
from causal.identification.evaluation import Assignment, FactorBounds, FormulaEvaluator, contract_bounds
from causal.identification.id_algorithm import IdentificationQuery
from causal.identification.plug_in import compute_plug_in_posterior, get_factorization
from causal.identification.posterior_query import PosteriorQuery

MAX_OBSERVED_ENTRIES = 2**18
"""The maximum size of the identified distribution from which an unidentified c-factor is bounded."""

MAX_WEIGHTS = 2**22
"""The maximum number of coefficients of a LinearPosterior."""

SIGNIFICANCE_LEVEL = 0.05
"""The family-wise level of the test of the instrumental inequality. The test is conservative."""

_MAX_UNCORRECTED_STRATA = 16
_MIN_UNCORRECTED_STRATUM_ROWS = 10_000
_INSIGNIFICANT_VIOLATION_NOTE = "The data violate the instrumental inequality, but only within sampling error."


class SampleInfo(NamedTuple):
    """The sample size of the marginals. A bootstrap resample is exempt from the test of the instrumental inequality."""

    row_count: float
    is_resample: bool = False


class CandidateBounds(NamedTuple):
    """The bounds of one method on one graph."""

    posterior: Posterior
    instruments: tuple[str, ...] = ()
    uses_linear_program: bool = False
    is_sharp: bool = False
    notes: tuple[str, ...] = ()


def bound_posterior(
    graph: Graph, query: PosteriorQuery, evaluator: FormulaEvaluator, sample_info: SampleInfo | None
) -> BoundedPosterior:
    """Return the interval-valued posterior of a non-identifiable `query`. Its diagnostics name the method.

    Raises:
        InvalidDataError: The data significantly violate the instrumental inequality.
    """
    effect = query.to_identification_query(graph)
    candidates = _bound_by_c_factor(graph, query, evaluator, sample_info)
    is_sharp = bool(candidates and candidates[0].is_sharp)
    if not is_sharp:
        if reduced_graph := build_instrument_graph(effect, get_shape(query.variables, graph.topological_order)):
            candidates += _bound_by_c_factor(reduced_graph, query, evaluator, sample_info)
        candidates.append(CandidateBounds(_compute_natural_bounds(graph, query, evaluator)))
    factor = _get_unidentified_factor(effect)
    summary = (
        f"A hidden cause confounds {format_list(factor.treatments)} with {format_list(factor.responses)}, so "
        f"{format_query(effect)} is not identifiable. {_describe_bounds(candidates, is_sharp)}"
    )
    diagnostics = (summary, *dict.fromkeys(note for candidate in candidates for note in candidate.notes))
    first, *others = (candidate.posterior for candidate in candidates)
    return replace(BoundedPosterior(**vars(first)), others=tuple(others), diagnostics=diagnostics, is_sharp=is_sharp)


def _describe_bounds(candidates: list[CandidateBounds], is_sharp: bool) -> str:
    instruments = dict.fromkeys(name for candidate in candidates for name in candidate.instruments)
    role = "instruments" if len(instruments) > 1 else "an instrument"
    instrument_clause = f", with {format_list(instruments)} as {role}" if instruments else ""
    caveat = "They are valid, but may not be the tightest."
    if any(candidate.uses_linear_program for candidate in candidates):
        method = f"by linear programming over response types{instrument_clause}"
        if is_sharp:
            return f"These are the sharp bounds, {method}: the data and the graph allow every value between them."
        return f"These are outer bounds, {method}. {caveat}"
    return (
        f"These are Manski's natural bounds{instrument_clause}: units with another treatment may have any potential "
        f"outcome. {'They are sharp.' if is_sharp else caveat}"
    )


@lru_cache(maxsize=256)
def _get_unidentified_factor(query: IdentificationQuery) -> UnidentifiedFactor:
    return UnidentifiedFactor(get_factorization(query))


def _compute_natural_bounds(graph: Graph, query: PosteriorQuery, evaluator: FormulaEvaluator) -> Posterior:
    """Return Manski's bounds on the whole query, conditional on the evidence that the treatments do not affect."""
    effect = query.to_identification_query(graph)
    treatments = effect.treatments & find_ancestors_within(graph, effect.outcomes | effect.conditions, set(graph.nodes))
    affected = graph.descendants(treatments)
    baseline_evidence = {name: state for name, state in query.evidence.items() if name not in affected}
    outcomes = (*query.targets, *sorted(query.evidence.keys() & affected))
    axes = (*sorted(treatments), *outcomes)
    observed = compute_plug_in_posterior(
        graph, PosteriorQuery(query.variables, (), axes, baseline_evidence, {}), evaluator
    )
    assert observed is not None
    joint = Factor(axes, np.nan_to_num(observed.compute_distribution(axes).lower))
    bounds, width = compute_manski_bounds(joint, len(outcomes))
    lower, upper = (
        np.broadcast_to(factor.align_axes(query.axes), query.shape) for factor in bounds.reduce(query.assignment)
    )
    unassigned_mass = width.reduce(query.interventions).align_axes(query.actions)
    return Posterior(query.actions, query.targets, lower, upper, unassigned_mass, query.assignment)


def _bound_by_c_factor(
    graph: Graph, query: PosteriorQuery, evaluator: FormulaEvaluator, sample_info: SampleInfo | None
) -> list[CandidateBounds]:
    """Return the bounds from the unidentified c-factor in `graph`, or none if it exceeds MAX_OBSERVED_ENTRIES."""
    factor = _get_unidentified_factor(query.to_identification_query(graph))
    if count_joint_states(query.variables, factor.axes) > MAX_OBSERVED_ENTRIES:
        return []
    observed, correction_note = _estimate_lower_bounds(factor, evaluator, sample_info)
    program = None if factor.is_bow else LinearProgram.from_factor(factor, query.variables)
    feasible_bounds, is_violated = _relax_lower_bounds(factor, program, observed)
    if is_violated and sample_info and not sample_info.is_resample:
        bonferroni = FormulaEvaluator(query.variables, evaluator.marginal, SIGNIFICANCE_LEVEL / observed.values.size)
        if _relax_lower_bounds(factor, program, factor.compute_lower_bounds(bonferroni))[1]:
            raise factor.build_violation_error()

    natural_bounds, identified = factor.compute_natural_bounds(observed), factor.factorization.identified_terms

    def evaluate_terms(assignment: Assignment) -> list[FactorBounds]:
        return [natural_bounds.reduce(assignment), *evaluator.evaluate_terms(identified, assignment)]

    elementwise = query.build_posterior(evaluate_terms, factor.factorization.outcomes)
    identified_values = evaluator.evaluate_terms(identified, query.assignment)
    linear = program and _linearize_posterior(program, feasible_bounds, identified_values, query)
    strata_note = evaluator.describe_empty_strata(identified, query.assignment) or factor.describe_empty_strata(
        evaluator
    )
    is_sharp = program.is_sharp if program and linear else factor.is_bow and factor.is_saturated
    is_sharp = is_sharp and not (correction_note or strata_note)
    notes = tuple(filter(None, [correction_note, _INSIGNIFICANT_VIOLATION_NOTE if is_violated else "", strata_note]))
    posterior = BoundedPosterior(**vars(elementwise), linear=linear)
    return [CandidateBounds(posterior, factor.instruments, linear is not None, is_sharp, notes)]


def _estimate_lower_bounds(
    factor: UnidentifiedFactor, evaluator: FormulaEvaluator, sample_info: SampleInfo | None
) -> tuple[Factor, str]:
    """Return the identified distribution, and a note if it is replaced by its lower confidence limits.

    The maximum of many noisy estimates is biased upward, so the limits are used if there are many small strata.
    """
    level_count = count_joint_states(evaluator.variables, factor.instruments)
    stratum_count = level_count * count_joint_states(evaluator.variables, factor.covariates)
    has_large_strata = sample_info is None or sample_info.row_count >= _MIN_UNCORRECTED_STRATUM_ROWS * stratum_count
    if has_large_strata or level_count == 1 or stratum_count <= _MAX_UNCORRECTED_STRATA:
        return factor.compute_lower_bounds(evaluator), ""
    corrected = FormulaEvaluator(evaluator.variables, evaluator.marginal, alpha=0.5 / level_count)
    note = f"The rows are spread over {stratum_count:,} strata, so the bounds allow for sampling error in each."
    return factor.compute_lower_bounds(corrected), note


def _relax_lower_bounds(
    factor: UnidentifiedFactor, program: LinearProgram | None, observed: Factor
) -> tuple[Array, bool]:
    """Return lower bounds that are feasible for `program`, and whether `observed` violates the graph's inequalities."""
    lower_bounds, is_infeasible = program.relax_lower_bounds(observed) if program else (observed.values, False)
    is_violated = factor.instruments and (
        is_infeasible or factor.maximize_over_instruments(observed)[1].max() > 1 + 1e-9
    )
    return lower_bounds, bool(is_violated)


def _linearize_posterior(
    program: LinearProgram, lower_bounds: Array, identified_terms: list[FactorBounds], query: PosteriorQuery
) -> LinearPosterior | None:
    """Return the posterior as a linear function of the c-factor, or None if it is too large or a stratum is empty."""
    shape = get_shape(query.variables, program.axes + query.axes)
    if prod(shape) > MAX_WEIGHTS:
        return None
    copies = {name: Axis("c-factor", variable=name) for name in program.axes}
    identities = [
        FactorBounds.from_factor(Factor((name, copy), np.eye(len(query.variables[name]))).reduce(query.assignment))
        for name, copy in copies.items()
    ]
    weights = contract_bounds([*identified_terms, *identities], [*copies.values(), *query.axes])
    if not weights.is_exact:
        return None
    grouped_shape = (len(lower_bounds), -1, program.stratum_program.response_count, *query.shape)
    grouped = np.broadcast_to(weights.lower.values, shape).reshape(grouped_shape)
    return LinearPosterior(program.stratum_program, lower_bounds, grouped)
