"""`assign`: the optimal action for every row of a table of records, computed in batches."""

from collections.abc import Iterable, Iterator
from math import floor, log10, prod
from typing import Any, Unpack

import numpy as np
import pandas as pd

from causal.diagnostics import format_parameter
from causal.exceptions import (
    InvalidDataError,
    InvalidParameterError,
    NotIdentifiableError,
    ResourceLimitError,
    check_integer,
)
from causal.formatting import format_assignment, format_list
from causal.syntax.identifiers import AssignmentLike, NamesLike, parse_assignment
from defendotron.api.decision_problem import attach_provenance, build_decision_problem
from defendotron.api.record_options import open_records, select_source_keywords
from defendotron.decisions.assignment_statistics import AssignmentStatistics
from defendotron.decisions.diagnostics import check_pre_decision, describe_assumptions
from defendotron.decisions.influence_diagram import Evidence
from defendotron.decisions.off_policy_evaluation import (
    MAX_FOLDS,
    OffPolicyEstimate,
    TargetingPolicy,
    build_targeting_policy,
    estimate_held_out_gain,
)
from defendotron.decisions.problem import DecisionProblem
from defendotron.decisions.records import find_absent_columns, map_column_labels, read_row_weights
from defendotron.decisions.stages import OrderLike
from defendotron.decisions.targeting import ActionAssignments
from defendotron.decisions.utility import UtilityLike
from defendotron.models.options import Source, SourceOptions
from defendotron.results.assignment import Assignment
from structure.files import FilePath
from structure.io.writer import write_table
from structure.options import DEFAULT_SEED
from structure.tables.dataset import to_int_if_integral

_CELLS_PER_BATCH = 2**23


def assign(
    source: Source,
    people: Any,
    *,
    decision: NamesLike = None,
    utility: UtilityLike = None,
    given: AssignmentLike = None,
    order: OrderLike = None,
    out: FilePath | None = None,
    folds: int = 5,
    seed: int = DEFAULT_SEED,
    **options: Unpack[SourceOptions],
) -> Assignment:
    """Assign each record the action that is optimal given its covariates, and estimate the gain of that policy.

    Args:
        source: A table or a model.
        people: The records, as a file or a DataFrame. Each uses whichever pre-decision variables it has.
        decision: The decision variables. Defaults to those of an influence diagram.
        utility: The terms of the utility function, as in `decide`.
        given: The values of variables for the records in which they are missing.
        order: The temporal order of sequential decisions, as in `decide`. It must start with a decision.
        out: The output table: the columns of `people`, `best_<decision>`, `eu` and, if needed, `eu_note`. If it is
            None, the table is the result's `frame`.
        folds: The number of cross-validation folds of the off-policy evaluation. 0 omits it.
        seed: The seed of the folds and of cross-fitting.
        **options: The keywords of `load`.

    Returns:
        The share of each action, the mean expected utility, and the gain over the best constant action.

    Raises:
        InvalidParameterError: A parameter is invalid, or `given` names a post-decision variable.
        InvalidDataError: A table cannot be read, or `people` has an unknown state, another unit than
            `source`, a misspelt column or an output column's name.
        ResourceLimitError: The number of actions or `folds` exceeds its limit.

    >>> people = pd.DataFrame({"Age": ["young", "old"]})
    >>> assign("audience", people, decision="Ad", utility="Click: no=0, yes=10").frame
         Age best_Ad   eu
    0  young       A  8.0
    1    old       B  7.0
    """
    check_integer(folds, "folds", minimum=2 if folds else 0, maximum=MAX_FOLDS)
    check_integer(seed, "seed", minimum=0)
    raw_evidence, source_keywords = parse_assignment(given), select_source_keywords(source, people, options)
    problem = build_decision_problem(source, decision, utility, order, source_keywords, raw_evidence, seed=seed)
    if not problem.action_shape:
        raise InvalidParameterError(
            f"{format_parameter('order')} starts with an observation, but each record's covariates are already "
            "observed. Start it with a decision, or omit it."
        )
    evidence = problem.encode_evidence(raw_evidence)
    check_pre_decision(problem, evidence)
    policy, statistics = build_targeting_policy(problem), AssignmentStatistics(problem)
    first_chunk, chunks = open_records(source, people, options)
    covariates = [name for name in problem.pre_decision_variables if name not in evidence]
    absent = find_absent_columns(first_chunk.columns, covariates, problem.source)
    batches = _assign_chunks(chunks, policy, evidence, statistics)
    if out is not None:
        inputs = (people, *problem.source.input_paths)
        write_table(out, batches, inputs=inputs, verbatim_columns=list(first_chunk.columns))
    frame = pd.concat(batches, ignore_index=not isinstance(people, pd.DataFrame)) if out is None else None
    columns = list(map_column_labels(first_chunk, problem.source.names))
    return attach_provenance(_build_assignment(policy, statistics, columns, absent, folds, out, frame), problem)


def build_action_columns(problem: DecisionProblem, assignments: ActionAssignments) -> dict[str, Any]:
    """Return a categorical column of the assigned states for each decision of the first stage."""
    states = zip(problem.decisions, np.unravel_index(assignments.actions, problem.action_shape), strict=False)
    return {
        name: pd.Categorical.from_codes(
            codes.astype(np.int32)[assignments.profiles], problem.source.variables[name].states, validate=False
        )
        for name, codes in states
    }


def _assign_chunks(
    chunks: Iterable[pd.DataFrame], policy: TargetingPolicy, evidence: Evidence, statistics: AssignmentStatistics
) -> Iterator[pd.DataFrame]:
    """Yield the records with their output columns, in batches, and update `statistics` with each."""
    problem = policy.problem
    size = max(_CELLS_PER_BATCH // prod(problem.action_shape), 1)
    for records in (chunk.iloc[start : start + size] for chunk in chunks for start in range(0, len(chunk), size)):
        assignments = policy.assign_records(records, evidence)
        statistics.update(assignments, read_row_weights(records, problem.source))
        columns = {f"best_{name}": states for name, states in build_action_columns(problem, assignments).items()}
        columns |= _build_utility_columns(policy, assignments)
        if conflicts := [name for name in columns if name in records.columns]:
            raise InvalidDataError(f'The records already have the output column "{conflicts[0]}". Rename it.')
        yield pd.concat([records, pd.DataFrame(columns, index=records.index)], axis=1)


def _build_utility_columns(policy: TargetingPolicy, assignments: ActionAssignments) -> dict[str, Any]:
    """Return `eu`, which is missing where it is only bounded, and `eu_note` unless the policy is point-identified."""
    digits = 12 - floor(log10(max(map(abs, policy.problem.utility_range)) or 1))
    lower, upper = (bound.round(digits) + 0.0 for bound in assignments.assigned_utilities)
    columns = {"eu": np.where(lower == upper, lower, np.nan)[assignments.profiles]}
    if policy.is_point_identified:
        return columns
    notes = np.full(len(lower), "", dtype=object)
    for index in np.flatnonzero(assignments.is_unseen | ~assignments.is_dominant | (lower < upper)):
        # These strings are values of the output file, which users' programs may match.
        conditions = {
            "facts never seen together": assignments.is_unseen[index],
            f"eu is between {lower[index]:.6g} and {upper[index]:.6g}": lower[index] < upper[index],
            "the safest action; another may be better": not assignments.is_dominant[index],
        }
        notes[index] = ". ".join(text for text, applies in conditions.items() if applies)
    return columns | {"eu_note": pd.Categorical(notes).take(assignments.profiles)}


def _build_assignment(
    policy: TargetingPolicy,
    statistics: AssignmentStatistics,
    columns: list[str],
    absent: list[str],
    fold_count: int,
    out: FilePath | None,
    frame: pd.DataFrame | None,
) -> Assignment:
    problem, counts = policy.problem, statistics.action_counts
    if not statistics.record_count:
        raise InvalidDataError("The counts of the records sum to 0.")
    used = [name for name in columns if name in problem.pre_decision_variables]
    ignored = [name for name in columns if name not in used]
    held_out, notes = _cross_validate_policy(policy, used, fold_count)
    depends_on_graph = statistics.has_bounds or not problem.post_decision_variables.isdisjoint(ignored)
    undirected_edges = problem.candidates.undirected_edges if depends_on_graph else ()
    notes += [problem.candidates.orientation_hint] if undirected_edges else []
    if absent and problem.source.dataset:
        notes.append(f"The records lack {format_list(absent)}, so the actions use the other covariates.")
    if unseen_columns := sorted(statistics.unseen_columns):
        notes.append(
            f"A value of {format_list(unseen_columns)} that the source lacks is read as the nearest state, or as "
            "missing if the states are dates of an ambiguous order."
        )
    mean_utility = statistics.compute_mean_utility()
    gain = held_out if held_out and problem.estimand else statistics.compute_mean_gain()
    return Assignment(
        people=to_int_if_integral(statistics.record_count),
        mean_eu=mean_utility.value,
        mean_eu_bounds=mean_utility.bounds,
        shares={
            format_assignment(problem.decode_action(action)): float(counts[action] / statistics.record_count)
            for action in np.argsort(-counts, kind="stable").tolist()
            if counts[action]
        },
        single_action=problem.decode_action(statistics.select_constant_action()),
        gain=gain.value,
        gain_bounds=gain.bounds,
        held_out_gain=held_out,
        used=tuple(used),
        ignored=tuple(ignored),
        unseen=to_int_if_integral(statistics.unseen_count),
        unsure=to_int_if_integral(statistics.maximin_count),
        unsettled=undirected_edges,
        estimator=problem.estimation.estimator,
        out=None if out is None else str(out),
        _ignored_by_reason=_group_ignored_columns(problem, ignored),
        _frame=frame,
        notes=(*notes, *describe_assumptions(problem, {})),
    )


def _cross_validate_policy(
    policy: TargetingPolicy, covariates: list[str], fold_count: int
) -> tuple[OffPolicyEstimate | None, list[str]]:
    """Return the held-out gain if there is one, and a note if its estimation failed."""
    if policy.problem.source.dataset is None or not fold_count or not covariates:
        return None, []
    try:
        return estimate_held_out_gain(policy, covariates, fold_count), []
    except (InvalidDataError, InvalidParameterError, NotIdentifiableError, ResourceLimitError) as error:
        # The graph is relearned on each fold, where it can conflict with parameters that suit the whole log.
        return None, [f"The gain could not be estimated on held-out rows of the log. {error}"]


def _group_ignored_columns(problem: DecisionProblem, columns: Iterable[str]) -> dict[str, list[str]]:
    uncertain_reason = f"possibly post-decision; use {format_parameter('before')} if that is wrong"
    reasons = {
        "a decision": problem.decisions,
        "the outcome": problem.utility_nodes,
        uncertain_reason if problem.candidates.is_learned else "post-decision": problem.post_decision_variables,
    }
    groups: dict[str, list[str]] = {}
    for name in columns:
        reason = next((reason for reason, names in reasons.items() if name in names), "not in the model")
        groups.setdefault(reason, []).append(name)
    return groups
