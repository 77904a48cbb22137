"""Off-policy evaluation: the value of a policy on logged rows that it was not fitted on, from the AIPW scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidDataError, NotIdentifiableError
from causal.formatting import format_list
from causal.interval import Interval, aggregate_over_graphs, compute_hull
from defendotron.decisions.problem import DecisionProblem
from defendotron.decisions.score_model import ScoreModel
from defendotron.decisions.score_targeting import ScorePolicy
from defendotron.decisions.targeting import NetworkPolicy
from defendotron.models.estimands import Estimand, EstimandBuilder
from defendotron.models.sources import DataSource
from structure.effects.folds import FoldedSample
from structure.effects.outcomes import Scorer
from structure.effects.policy_learning import PolicyGain
from structure.tables.dataset import Dataset, build_dataset, to_int_if_integral

MAX_FOLDS = 100

TargetingPolicy = NetworkPolicy | ScorePolicy


@dataclass(frozen=True)
class OffPolicyEstimate:
    """The mean gain over the best constant action, its 95% confidence interval, and the sample size."""

    value: float | None
    bounds: tuple[float, float] | None
    interval: tuple[float, float]
    rows: float


def build_targeting_policy(problem: DecisionProblem) -> TargetingPolicy:
    return NetworkPolicy(problem) if problem.estimand is None else ScorePolicy(problem)


def estimate_held_out_gain(policy: TargetingPolicy, covariates: list[str], fold_count: int) -> OffPolicyEstimate:
    """Return the gain of the policy on `covariates`, by `fold_count`-fold cross-validation on the training log.

    Raises:
        NotIdentifiableError: The problem is sequential, or has no valid adjustment set.
        InvalidDataError: The log has too few complete rows.
    """
    if isinstance(policy, ScorePolicy):
        gains = policy.estimate_gains(covariates, fold_count)
    else:
        gains = _estimate_network_gains(policy.problem, covariates, fold_count)
    hull, _ = aggregate_over_graphs([gain.bounds for gain in gains], scale=policy.problem.utility_scale)
    lower, upper = compute_hull(gain.interval for gain in gains)
    return OffPolicyEstimate(hull.value, hull.bounds, (lower, upper), to_int_if_integral(round(gains[0].row_count, 6)))


def estimate_policy_value(policy: TargetingPolicy, log: Dataset, evaluated: DecisionProblem) -> Interval:
    """Return the AIPW estimate of the mean of `policy` on another `log`, for the utility function of `evaluated`."""
    problem = policy.problem
    estimand, policy_values = _build_estimand(problem), []
    log.check_columns([*problem.decisions, *problem.outcomes])
    assert isinstance(problem.source, DataSource)
    evaluated = replace(evaluated, source=replace(problem.source, dataset=log))
    sample = FoldedSample.from_table(log, problem.decisions, problem.outcomes, problem.seed)
    actions = policy.assign_dataset(log).record_actions[sample.get_table_rows()]
    for scorer in estimand.distinct_scorers:
        options = scorer.nuisance.options
        log.check_columns([*scorer.adjustment_set, *filter(None, [options.propensity])])
        model = ScoreModel(evaluated, Scorer(sample, scorer.adjustment_set, options), estimand.assumed_graphs.graphs[0])
        scores = model.compute_utility_scores(evaluated)
        bounds = scores.compute_bounds(scores.compute_scores(slice(None)), scores.nuisance.propensities)
        means = (float(np.average(bound[np.arange(len(bound)), actions], weights=sample.counts)) for bound in bounds)
        policy_values.append(Interval(*means))
    return aggregate_over_graphs(policy_values, scale=problem.utility_scale)[0]


def _build_estimand(problem: DecisionProblem) -> Estimand:
    if problem.is_sequential:
        raise NotIdentifiableError(
            f"Off-policy evaluation requires a single decision stage, without {format_parameter('order')}."
        )
    if problem.source.dataset is None or not problem.scored_outcomes:
        raise NotIdentifiableError("Off-policy evaluation requires a fit to a table, and an outcome in the utility.")
    builder = EstimandBuilder(problem.source, problem.decisions, problem.scored_outcomes, (), problem.seed)
    if (estimand := problem.estimation.estimand or builder.build_estimand()) is None:
        raise NotIdentifiableError(
            f"{format_list(problem.decisions)} has a latent confounder or no causal path to the outcome, so no "
            "adjustment set identifies the value of a policy."
        )
    return estimand


def _estimate_network_gains(problem: DecisionProblem, covariates: Sequence[str], fold_count: int) -> list[PolicyGain]:
    """Refit the network policy without each fold, and evaluate its actions on that fold under each adjustment set."""
    estimand = _build_estimand(problem)
    graph = estimand.assumed_graphs.graphs[0]
    learners = [ScoreModel(problem, scorer, graph).get_learner({}, 1) for scorer in estimand.distinct_scorers]
    sample = learners[0].scores.nuisance.sample
    rows, folds, counts = learners[0].split_rows(fold_count)
    if len(np.unique(folds)) < 2:
        raise InvalidDataError("Too few rows have values for both the decisions and the outcome.")
    dataset, dataset_rows = sample.table, sample.get_table_rows(learners[0].rows[rows])
    codes = {name: column[dataset_rows] for name, column in dataset.codes.items()}
    continuous_columns = {name: column[dataset_rows] for name, column in dataset.continuous_columns.items()}
    assert isinstance(problem.source, DataSource)
    keywords, fold_actions = {**problem.source.keywords, "estimator": "network"}, []
    for fold in range(fold_count):
        training = build_dataset(dataset.variables, codes, counts * (folds != fold), continuous_columns)
        training = replace(training, missing_at_random=dataset.missing_at_random)
        fold_problem = replace(problem, source=replace(problem.source, dataset=training, keywords=keywords))
        columns = {name: codes[name] for name in covariates if name in fold_problem.pre_decision_variables}
        assignments = NetworkPolicy(fold_problem).assign_columns(columns, len(rows))
        is_constant = (assignments.actions == assignments.actions[0]).all()
        fold_actions.append(np.full(len(rows), learners[0].best_action) if is_constant else assignments.record_actions)
    actions = np.array(fold_actions)
    held_out_actions, is_unstable = actions[folds, np.arange(len(rows))], (actions != actions[0]).any(axis=0)
    return [learner.evaluate_actions(rows, held_out_actions, counts, is_unstable) for learner in learners]
