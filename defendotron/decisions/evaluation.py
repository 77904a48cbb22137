"""The solution of a decision problem: the expected utility of every action and the VPI of every observation."""

from collections.abc import Sequence
from math import isnan
from typing import NamedTuple

from causal.factors.factor import Array
from causal.inference.pgmpy_elimination import MAX_PGMPY_VPI_COUNT, check_pgmpy_limit
from causal.interval import Interval, aggregate_over_graphs, compute_hull
from causal.networks.protocol import CausalModel
from defendotron.decisions.dominance import Ranking, compute_utility_hull, rank_actions, to_scalar_interval
from defendotron.decisions.expected_utility import UtilityBounds, compute_expected_utilities
from defendotron.decisions.influence_diagram import Evidence
from defendotron.decisions.preposterior import analyze_joint_observation, analyze_observations
from defendotron.decisions.problem import DecisionProblem
from defendotron.decisions.score_model import ScoreModel
from defendotron.decisions.value_of_information import compute_vpi_bounds
from structure.effects.policy_learning import PolicyGain
from structure.progress import track_progress
from structure.stats.confidence_intervals import Z_95


class DecisionEvaluation(NamedTuple):
    """The expected utilities under one model or its bootstrap replicates, and for each variable its VPI.

    `conditional_utilities` and `probabilities` hold the expected utilities given, and the probability of, each state.
    """

    utilities: UtilityBounds
    vpi: dict[str, UtilityBounds]
    conditional_utilities: dict[str, Array]
    probabilities: dict[str, Array]


class DecisionSolution(NamedTuple):
    """The point estimates of a problem.

    Attributes:
        evaluations: One evaluation for each fitted model.
        ranking: The actions, ranked over all fitted models.
        vpi: The VPI of each variable for which it is defined, over all fitted models.
        policy_gains: Under AIPW, the cross-validated estimate behind each VPI.
    """

    evaluations: list[DecisionEvaluation]
    ranking: Ranking
    vpi: dict[str, Interval]
    policy_gains: dict[str, PolicyGain]


def solve_decision_problem(problem: DecisionProblem, evidence: Evidence) -> DecisionSolution:
    """Return the ranking of the actions, and the VPI of each unobserved variable."""
    excluded = _get_variables_without_vpi(problem)
    names = [name for name in problem.get_observable_variables(evidence) if name not in excluded]
    if problem.backend == "pgmpy":
        check_pgmpy_limit(len(names), MAX_PGMPY_VPI_COUNT, "VPI computations")
    if problem.estimand:
        gains = {name: estimate_vpi(problem, [name], evidence) for name in track_progress(names, "Estimating VPI")}
        evaluations = [evaluate_decisions(problem, model, evidence, ()) for model in problem.fitted_models]
        vpi = {name: gain.bounds for name, gain in gains.items()}
    else:
        gains = {}
        evaluations = [evaluate_decisions(problem, model, evidence, names) for model in problem.fitted_models]
        hulls = {name: compute_utility_hull([evaluation.vpi[name] for evaluation in evaluations]) for name in names}
        vpi = {name: to_scalar_interval(hull, problem.utility_scale) for name, hull in hulls.items()}
    ranking = rank_actions(problem, [evaluation.utilities for evaluation in evaluations], evidence)
    defined_vpi = {name: value for name, value in vpi.items() if not isnan(value.upper)}
    return DecisionSolution(evaluations, ranking, defined_vpi, gains)


def evaluate_decisions(
    problem: DecisionProblem, model: CausalModel, evidence: Evidence, names: Sequence[str]
) -> DecisionEvaluation:
    """Return the expected utilities under `model`, and the VPI of each of `names`."""
    evaluation = DecisionEvaluation(compute_expected_utilities(problem, model, evidence), {}, {}, {})
    for analysis in analyze_observations(problem, model, evidence, names):
        (name,) = analysis.variables
        evaluation.vpi[name] = compute_vpi_bounds(problem, evaluation.utilities, analysis, evidence)
        evaluation.conditional_utilities[name] = analysis.utilities.midpoint
        evaluation.probabilities[name] = analysis.probabilities
    return evaluation


def detect_graph_disagreement(problem: DecisionProblem, evaluations: Sequence[DecisionEvaluation]) -> bool:
    """Return whether the candidate graphs differ in an expected utility, a VPI, or the decisions' descendants."""
    quantities = zip(*((evaluation.utilities, *evaluation.vpi.values()) for evaluation in evaluations), strict=True)
    scale = problem.utility_scale
    if len(evaluations) > 1 and any(aggregate_over_graphs(tables, scale=scale)[1] for tables in quantities):
        return True
    return len({graph.descendants(problem.decisions) for graph in problem.mutilated_graphs}) > 1


def compute_ranking(problem: DecisionProblem, evidence: Evidence) -> Ranking:
    """Return the ranking of the actions over all fitted models."""
    tables = [compute_expected_utilities(problem, model, evidence) for model in problem.fitted_models]
    return rank_actions(problem, tables, evidence)


def compute_vpi(problem: DecisionProblem, names: Sequence[str], evidence: Evidence) -> Interval | None:
    """Return the joint VPI of `names` over all fitted models, or None if it is undefined."""
    if not _get_variables_without_vpi(problem).isdisjoint(names):
        return None
    if problem.estimand:
        return estimate_vpi(problem, names, evidence).bounds
    bounds = [
        compute_vpi_bounds(
            problem,
            compute_expected_utilities(problem, model, evidence),
            analyze_joint_observation(problem, model, evidence, names),
            evidence,
        )
        for model in problem.fitted_models
    ]
    vpi = to_scalar_interval(compute_utility_hull(bounds), problem.utility_scale)
    return None if isnan(vpi.upper) else vpi


def estimate_vpi(problem: DecisionProblem, names: Sequence[str], evidence: Evidence) -> PolicyGain:
    """Return the cross-validated AIPW estimate of the joint VPI of `names`, over all adjustment sets."""
    gains = [model.estimate_vpi(names, evidence) for model in problem.fitted_models if isinstance(model, ScoreModel)]
    interval, margin = compute_hull(gain.interval for gain in gains), max(gain.margin for gain in gains)
    bounds, _ = aggregate_over_graphs([gain.bounds for gain in gains], margin / Z_95)
    return PolicyGain(bounds, interval, gains[0].row_count, margin)


def _get_variables_without_vpi(problem: DecisionProblem) -> frozenset[str]:
    return problem.post_decision_variables if problem.estimand else problem.later_stage_descendants
