"""`decide`: the action with the maximum expected utility (MEU), and the value of perfect information (VPI).

A decision is an intervention, so the expected utility of an action is E[U | do(action), evidence]. If the graph is
learned, that is computed under every candidate graph, and an action is recommended only if it is optimal under all.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Unpack

from causal.exceptions import check_integer
from causal.interval import Interval
from causal.syntax.identifiers import AssignmentLike, NamesLike, parse_assignment
from defendotron.api.decision_problem import attach_provenance, build_decision_problem
from defendotron.decisions.bootstrap import MAX_RESAMPLES
from defendotron.decisions.confidence_intervals import SamplingUncertainty, estimate_uncertainty
from defendotron.decisions.diagnostics import (
    describe_assumptions,
    describe_bounds,
    describe_evidence,
    describe_post_decision_variables,
)
from defendotron.decisions.dominance import Ranking
from defendotron.decisions.evaluation import DecisionSolution, detect_graph_disagreement, solve_decision_problem
from defendotron.decisions.influence_diagram import Evidence
from defendotron.decisions.policy import derive_decision_rules
from defendotron.decisions.problem import DecisionProblem
from defendotron.decisions.sensitivity import compute_sensitivity_intervals
from defendotron.decisions.stages import OrderLike
from defendotron.decisions.utility import UtilityLike
from defendotron.models.backends import describe_pgmpy_inference
from defendotron.models.options import Source, SourceOptions
from defendotron.results.recommendation import Option, Recommendation
from structure.options import DEFAULT_SEED


def decide(
    source: Source,
    *,
    decision: NamesLike = None,
    utility: UtilityLike = None,
    given: AssignmentLike = None,
    order: OrderLike = None,
    resamples: int | None = None,
    backend: str = "native",
    seed: int = DEFAULT_SEED,
    **options: Unpack[SourceOptions],
) -> Recommendation:
    """Rank the actions by expected utility, and compute the value of perfect information of every other variable.

    Args:
        source: A table or a model.
        decision: The decision variables. Defaults to those of an influence diagram.
        utility: The additive terms of the utility function: a value for each state, as in `"S: 0=0, 1=1776"` or
            `{"S": {0: 0, 1: 1776}}`, or a numeric column with an optional weight, as in `"cost * -1"`. A term on a
            decision is a cost. Defaults to the utility nodes of an influence diagram.
        given: The evidence, as in `"T=0, G=1"` or a dict.
        order: The temporal order of sequential decisions and of the observations between them, as in
            `"Test < Result < Drill"`. By default all decisions are made jointly.
        resamples: The number of bootstrap resamples of a table. Defaults to 1,000, or 200 for a large network.
            0 omits the confidence intervals.
        backend: "native", or "pgmpy" for pgmpy's variable elimination. pgmpy supports a discrete model, or a table for
            which a network is an adequate estimator. The confidence intervals are always native.
        seed: The seed of cross-fitting, the bootstrap and Monte Carlo sampling.
        **options: The keywords of `load`.

    Returns:
        The optimal action, the expected utility of every action, each VPI, the sensitivity interval of each utility,
        and the policy of any later stages. A quantity that is not point-identified is reported as bounds.

    Raises:
        InvalidParameterError: A name, a state, `utility` or `order` is invalid, a decision is in `given`, or `backend`
            does not support the source.
        InvalidDataError: The source cannot be read.
        ZeroProbabilityEvidenceError: `given` has probability 0 under every action.
        NotIdentifiableError: No estimator of `backend` is unbiased, or pgmpy would have to compute bounds.
        ResourceLimitError: The number of actions, histories or resamples exceeds its limit.

    >>> result = decide("audience", decision="Ad", utility="Click: no=0, yes=10")
    >>> round(result.meu, 6), round(result.vpi["Age"], 6)
    (5.0, 2.5)
    """
    check_integer(0 if resamples is None else resamples, "resamples", minimum=0, maximum=MAX_RESAMPLES)
    check_integer(seed, "seed", minimum=0)
    raw_evidence = parse_assignment(given)
    problem = build_decision_problem(
        source, decision, utility, order, options, raw_evidence, seed=seed, backend=backend
    )
    if (scm := problem.source.scm) and not scm.is_discrete:
        from defendotron.api.scm_decisions import decide_in_scm  # Imports sympy.

        return decide_in_scm(problem, scm, raw_evidence, seed)
    evidence = problem.encode_evidence(raw_evidence)
    solution = solve_decision_problem(problem, evidence)
    native_problem = problem if backend == "native" else replace(problem, backend="native")
    uncertainty = estimate_uncertainty(native_problem, evidence, solution, resamples)
    return attach_provenance(_build_recommendation(problem, evidence, solution, uncertainty), problem)


def _build_recommendation(
    problem: DecisionProblem, evidence: Evidence, solution: DecisionSolution, uncertainty: SamplingUncertainty
) -> Recommendation:
    ranking, vpi, estimand = solution.ranking, solution.vpi, problem.estimation.estimand
    names = _sort_by_vpi(problem.get_observable_variables(evidence), vpi, problem.utility_scale or 1)
    propensity_column = problem.source.roles.propensity
    post_decision = [name for name in names if name in problem.post_decision_variables and name != propensity_column]
    unordered = [name for name in post_decision if name not in problem.stage_observations]
    graphs_disagree = detect_graph_disagreement(problem, solution.evaluations)
    bounds_notes = (*([problem.candidates.orientation_hint] if graphs_disagree else []), *describe_bounds(solution))
    tables = [evaluation.utilities for evaluation in solution.evaluations]
    indistinguishable = [action for action in ranking.order if action in uncertainty.indistinguishable]
    return Recommendation(
        action=problem.decode_action(ranking.best[0]) if ranking.best else None,
        meu=ranking.meu.value,
        bounds=ranking.meu.bounds,
        interval=_to_pair(uncertainty.meu_interval) if uncertainty.meu_interval else None,
        options=tuple(_build_options(problem, ranking, uncertainty)),
        ties=tuple(map(problem.decode_action, ranking.best[1:])),
        stability=uncertainty.best_shares.get(ranking.order[0]) if ranking.best else None,
        indistinguishable=tuple(map(problem.decode_action, indistinguishable)),
        resamples=uncertainty.resample_count,
        policy=tuple(derive_decision_rules(problem, evidence, ranking.order[0])) if problem.is_sequential else None,
        vpi={name: vpi[name].value if name in vpi else None for name in names},
        vpi_bounds={name: value.bounds for name, value in vpi.items() if value.bounds},
        vpi_intervals={name: _to_pair(interval) for name, interval in uncertainty.vpi_intervals.items()},
        vpi_noise=uncertainty.vpi_noise,
        vpi_within_noise=tuple(name for name, level in uncertainty.vpi_noise.items() if 0 < vpi[name].upper <= level),
        downstream=tuple(post_decision),
        sensitivity=tuple(compute_sensitivity_intervals(problem, evidence, ranking, tables)),
        unsettled=problem.candidates.undirected_edges if graphs_disagree else (),
        estimator=problem.estimation.estimator,
        backend=problem.backend,
        adjusted_for=estimand.adjustment_set if estimand else None,
        decisions=problem.decisions,
        utility_nodes=problem.utility_nodes,
        utility=tuple(map(str, problem.terms)),
        given=problem.format_evidence(evidence),
        _post_decision_note=describe_post_decision_variables(problem, unordered) if unordered else "",
        _bounds_notes=bounds_notes if ranking.meu.bounds or not ranking.best else (),
        notes=(
            *uncertainty.warnings,
            *bounds_notes,
            *describe_evidence(problem, evidence, ranking),
            *describe_assumptions(problem, evidence),
            *uncertainty.failure_notes,
            *_describe_backend(problem, uncertainty),
        ),
    )


def _describe_backend(problem: DecisionProblem, uncertainty: SamplingUncertainty) -> Iterator[str]:
    if problem.backend == "pgmpy":
        native_parts = ["the CPT estimates"] if problem.source.dataset else []
        native_parts += ["the bootstrap's intervals and proportions"] if uncertainty.resample_count else []
        yield describe_pgmpy_inference("the posteriors behind the expected utilities and the VPI", native_parts)


def _build_options(problem: DecisionProblem, ranking: Ranking, uncertainty: SamplingUncertainty) -> Iterator[Option]:
    for action in ranking.order:
        utility, interval = ranking.utilities[action], uncertainty.action_intervals.get(action)
        yield Option(
            problem.decode_action(action),
            eu=utility.value if utility else None,
            eu_bounds=utility.bounds if utility else None,
            interval=_to_pair(interval) if interval else None,
            best_share=uncertainty.best_shares.get(action),
        )


def _sort_by_vpi(names: list[str], vpi: Mapping[str, Interval], scale: float) -> list[str]:
    """Return `names` by descending upper bound of the VPI and then by name, with those that have no VPI last."""
    return sorted(names, key=lambda name: (-round(vpi[name].upper / scale, 10) if name in vpi else 1, name))


def _to_pair(interval: Interval) -> tuple[float, float]:
    return interval.lower, interval.upper
