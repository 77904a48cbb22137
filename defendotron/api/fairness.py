"""`fairness`: counterfactual fairness, the probability that changing a protected attribute changes a decision.

A rule that never reads the attribute can still be unfair, through a proxy that the attribute causes. A rule that is
merely correlated with the attribute can be fair.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

from causal.counterfactuals.explanations import describe_unidentified_joint
from causal.counterfactuals.fairness import bound_change_probability
from causal.counterfactuals.query import BoundsResult
from causal.exceptions import InvalidParameterError, check_integer
from causal.graphs.admg import Graph
from causal.interval import Interval, aggregate_over_graphs
from causal.syntax.query_parser import Event
from defendotron.analysis.counterfactuals import find_cross_world_graphs
from defendotron.analysis.fairness import bound_change_by_scores, find_shortest_paths, list_path_graphs
from defendotron.api.sources import open_source
from defendotron.models.estimand_notes import describe_estimand
from defendotron.models.estimator_selection import select_estimator
from defendotron.models.options import Source, SourceOptions
from defendotron.models.provenance import attach_estimand_provenance
from defendotron.models.sources import ModelSource
from defendotron.results.fairness import FairnessResult
from structure.effects.outcomes import Outcome
from structure.options import DEFAULT_SEED


def fairness(
    source: Source,
    *,
    protected: str,
    decision: str,
    samples: int | None = None,
    seed: int = DEFAULT_SEED,
    **options: Unpack[SourceOptions],
) -> FairnessResult:
    """Compute the probability that another value of a protected attribute would have changed a decision.

    An SCM gives a value, in total and for each causal path. A network or a table generally gives bounds.

    Args:
        source: A table, a model file, the name of a bundled example, or a model object, as for `load`.
        protected: The protected attribute. In an SCM it may be continuous, which gives a lower bound.
        decision: The decision variable.
        samples: The number of Monte Carlo samples, for an SCM that has no exact result. The default is 100,000.
        seed: The seed of the sampling and of the cross-fitting folds.
        **options: The source options, as for `load`.

    Returns:
        A result with a `value` or `bounds`, and the causal `paths`. From an SCM, `along` has the path-specific values.

    Raises:
        InvalidParameterError: A variable is unknown, or `protected` and `decision` are the same.
        InvalidDataError: The source is malformed.
        ResourceLimitError: `protected` has too many values, or the computation exceeds a size limit.

    >>> from defendotron import StructuralModel
    >>> loans = StructuralModel("U ~ bernoulli(0.5); M ~ bernoulli(0.3); Group = U; Zip = Group or M; Loan = Zip")
    >>> result = fairness(loans, protected="Group", decision="Loan")
    >>> round(result.value, 9), result.paths
    (0.7, (('Group', 'Zip', 'Loan'),))
    """
    protected, decision = str(protected), str(decision)
    if protected == decision:
        raise InvalidParameterError(
            f"{protected} is both the protected attribute and the decision. Name two variables."
        )
    model = open_source(source, options, [protected, decision])
    if model.scm is None:
        return _bound_unfairness(model, protected, decision, seed)
    return _compute_scm_unfairness(model, protected, decision, samples, seed)


def _compute_scm_unfairness(
    source: ModelSource, protected: str, decision: str, samples: int | None, seed: int
) -> FairnessResult:
    from causal.scm.path_specific import PathSpecificChange

    assert source.scm is not None
    result = _build_result([source.scm.graph], protected, decision, Interval(0, 0))
    if not result.paths:
        return result
    change = PathSpecificChange(source.scm, protected, decision, samples, seed)
    total = change.compute_total_probability()
    path_specific = tuple(change.compute_path_probability(path).value for path in result.paths)
    if change.is_exhaustive or total.value > 1 - 1e-9:
        return replace(result, value=min(total.value, 1.0), standard_error=total.standard_error, along=path_specific)
    note = (
        f"{protected} is continuous and only {len(change.values)} of its values were evaluated: this is a lower bound."
    )
    lower = max(total.value - 3 * (total.standard_error or 0), 0)
    return replace(result, value=None, bounds=(lower, 1.0), notes=(note,))


def _bound_unfairness(source: ModelSource, protected: str, decision: str, seed: int) -> FairnessResult:
    """Return the bounds from a network or a table, aggregated over the candidate graphs."""
    check_integer(seed, "seed", minimum=0)
    events = [Outcome((Event(decision, state),)) for state in reversed(source.variables[decision].states)]
    # The scores of a binary decision's second state follow from those of the first.
    choice = select_estimator(source, [protected], events[:1] if len(events) == 2 else events, (), seed)
    estimand = choice.estimand if choice.estimator == "aipw" else None
    if estimand:
        groups = range(len(source.variables[protected]))
        candidates = replace(estimand.assumed_graphs, notes=describe_estimand(estimand, events[0], groups))
        reasons = (*describe_unidentified_joint([decision]), *BoundsResult(Interval(0, 1), sharp=False).sharpness_notes)
        estimates = [(bound_change_by_scores(scorer, events), reasons) for scorer in estimand.distinct_scorers]
        graphs = list_path_graphs(source, protected, decision)
    else:
        candidates = find_cross_world_graphs(source, [protected], [decision])
        graphs = candidates.graphs
        estimates = [bound_change_probability(source.fit_model(graph), protected, decision) for graph in graphs]
    hull, graphs_disagree = aggregate_over_graphs([bounds for bounds, _ in estimates], scale=1)
    diagnostics = dict.fromkeys(message for _, messages in estimates for message in messages if hull.bounds)
    notes = (" ".join(diagnostics), *candidates.notes, candidates.orientation_hint if graphs_disagree else "")
    result = _build_result(graphs, protected, decision, hull)
    result = replace(
        result,
        estimator=choice.estimator,
        adjusted_for=choice.estimand.adjustment_set if choice.estimand else None,
        unsettled=candidates.undirected_edges if graphs_disagree else (),
        notes=tuple(filter(None, notes)),
        _has_sampling_error=source.dataset is not None and bool(candidates.is_learned or result.paths),
    )
    if estimand:
        return attach_estimand_provenance(result, estimand, [protected, decision])
    return source.attach_provenance(result)


def _build_result(graphs: Sequence[Graph], protected: str, decision: str, probability: Interval) -> FairnessResult:
    paths, path_count = find_shortest_paths(graphs, protected, decision)
    return FairnessResult(
        protected=protected,
        decision=decision,
        value=probability.value,
        bounds=probability.bounds,
        paths=paths,
        path_count=path_count,
    )
