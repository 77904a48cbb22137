"""Builds a `DecisionProblem` from the parameters that `decide`, `assign`, `gather` and `Defendotron` share."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidParameterError, ResourceLimitError
from causal.formatting import format_list
from causal.syntax.identifiers import NamesLike, parse_names, quote_name
from defendotron.api.sources import open_source
from defendotron.decisions.expected_utility import count_joint_states
from defendotron.decisions.problem import DecisionProblem
from defendotron.decisions.stages import OrderLike, build_stages, check_temporal_order, infer_order, parse_order
from defendotron.decisions.utility import UtilityLike, parse_utility
from defendotron.models.backends import check_backend
from defendotron.models.options import Source
from defendotron.models.provenance import attach_estimand_provenance
from defendotron.models.sources import ResultT
from structure.options import DEFAULT_SEED

MAX_ACTIONS = 100_000
"""The maximum number of joint states of the decisions."""


def build_decision_problem(
    source: Source,
    decision: NamesLike,
    utility: UtilityLike,
    order: OrderLike,
    options: Mapping[str, Any],
    evidence: Mapping[str, str] | None = None,
    required_names: Iterable[str] = (),
    seed: int = DEFAULT_SEED,
    backend: str = "native",
) -> DecisionProblem:
    """Return the validated problem. The decisions, utilities and order default to those of an influence diagram file.

    >>> build_decision_problem("oil", "Drill, Test", "Test: yes=-10, no=0", "Test < Result < Drill", {}).decisions
    ('Test', 'Drill')
    """
    decisions, terms, groups = parse_names(decision), parse_utility(utility), parse_order(order)
    names = [*decisions, *(term.name for term in terms), *(name for group in groups for name in group)]
    model = open_source(source, options, [*names, *(evidence or ()), *required_names])
    check_backend(model, backend)
    if not decisions and not groups and model.decisions and model.specified_graph:
        groups = infer_order(model.specified_graph, model.decisions)
    if not (decisions := decisions or model.decisions):
        raise InvalidParameterError(
            f"Name the decision variables with {format_parameter('decision')}. "
            f"The variables are {format_list(model.names)}."
        )
    if not terms and not model.utilities:
        raise InvalidParameterError(
            f'Give the utility function with {format_parameter("utility")}, as in "S: 0=0, 1=1776, 2=500" or "revenue".'
        )
    if model.dataset is not None:
        model.dataset.check_treatments(decisions)
    stages = build_stages(groups, decisions)
    if groups and model.specified_graph is None and "tiers" not in model.keywords:
        model = model.with_options({"tiers": " < ".join(", ".join(map(quote_name, group)) for group in groups)})
    if model.scm and not model.scm.is_discrete:
        return DecisionProblem(model, stages, terms)
    terms = tuple(term.with_boolean_values(model.variables[term.name]) for term in terms)
    problem = DecisionProblem(model, stages, terms, seed, evidence or {}, backend=backend)
    _validate_problem(problem)
    return problem


def attach_provenance(result: ResultT, problem: DecisionProblem) -> ResultT:
    """Return `result` with the row count and the preprocessing report. Under AIPW that lists only the bins in use."""
    if problem.estimand is None:
        if (dataset := problem.source.dataset) is None:
            return result
        # A network also holds the columns that are neither covariates nor causes of an outcome.
        used = {*problem.decisions, *problem.observable, *problem.raw_evidence, *problem.outcomes}
        used.update(*(graph.ancestors(problem.outcomes) for graph in problem.candidates.graphs))
        return replace(problem.source.attach_provenance(result), reading=dataset.report.restrict_to(used))
    variables = problem.source.variables
    discretized = {*problem.decisions, *problem.observable}
    discretized.update(term.name for term in problem.terms if term.values is not None)
    discretized.update(name for name, text in problem.raw_evidence.items() if text in variables[name].states)
    return attach_estimand_provenance(result, problem.estimand, discretized)


def _validate_problem(problem: DecisionProblem) -> None:
    """Check the evidence, the size and the utility before any structure learning, and then the temporal order."""
    problem.check_evidence_excludes_decisions(problem.raw_evidence)
    if (action_count := count_joint_states(problem, problem.decisions)) > MAX_ACTIONS:
        raise ResourceLimitError(
            f"The states of {format_list(problem.decisions)} make {action_count:,} actions, and the limit is "
            f"{MAX_ACTIONS:,}. Use fewer decision variables."
        )
    for term in problem.terms:
        term.check_states(problem.source.variables[term.name])
    for graph in problem.candidates.graphs if problem.is_sequential else ():
        check_temporal_order(graph, problem.stages)
