"""The selection between the AIPW estimator and the Bayesian network, shared by every causal query on a dataset."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from math import log
from typing import Literal

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidParameterError, NotIdentifiableError, ResourceLimitError
from causal.formatting import format_list
from causal.graphs.admg import Graph
from causal.networks.bayesian_network import BayesianNetwork
from defendotron.models.candidate_graphs import CandidateGraphs
from defendotron.models.estimands import Estimand, EstimandBuilder
from defendotron.models.sources import ModelSource
from structure.effects.adjustment_sets import blocks_backdoor_paths
from structure.effects.cell_means import MIN_LEARNER_ROWS
from structure.effects.folds import FoldedSample
from structure.effects.missing_confounders import compute_hidden_value_evidence
from structure.effects.network_check import agrees_with_scores
from structure.effects.outcomes import Outcome, Scorer

_NETWORK_ONLY_QUERIES = "a sequence of decisions, evidence that a decision causes, or an effect without a backdoor set"
_AGREEMENT_LEVEL = 0.02
_REJECTION_LEVEL = 1e-4
_DECISIVE_LOG_RATIO, _SUGGESTIVE_LOG_RATIO = 7.0, 1.5
_MIN_CONFIGURATION_COUNT = 5
_MAX_SPARSE_FRACTION = 0.02


@dataclass(frozen=True)
class EstimatorChoice:
    """The selected estimator, and the estimand. If the network is selected, its scores cap the reported confidence."""

    estimator: Literal["aipw", "network"]
    estimand: Estimand | None = None


def select_estimator(
    model: ModelSource,
    decisions: Sequence[str],
    outcomes: Sequence[Outcome],
    evidence: Collection[str],
    seed: int,
    is_sequential: bool = False,
    check_network: bool = True,
) -> EstimatorChoice:
    """Return the estimator for the effect of `decisions` on `outcomes` given the variables in `evidence`.

    With `is_sequential`, further decisions follow these, and only the network applies. A caller that has other
    estimators for a query without a backdoor set passes `check_network=False`.

    Raises:
        InvalidParameterError: The requested estimator does not apply.
        NotIdentifiableError: Only the network applies, and it is biased.
    """
    key = (tuple(decisions), tuple(outcomes), frozenset(evidence), seed, is_sequential, check_network)
    if key not in model.estimator_cache:
        model.estimator_cache[key] = _compute_estimator_choice(model, *key)
    choice: EstimatorChoice = model.estimator_cache[key]
    return choice


def _compute_estimator_choice(
    model: ModelSource,
    decisions: Sequence[str],
    outcomes: Sequence[Outcome],
    evidence: Collection[str],
    seed: int,
    is_sequential: bool,
    check_network: bool,
) -> EstimatorChoice:
    names = [name for outcome in outcomes for name in outcome.names]
    if model.dataset is None or model.roles.estimator == "network" or not (decisions and outcomes):
        if model.scm is None:
            check_binned_variables(model, decisions, names)
        return EstimatorChoice("network")
    model.dataset.check_outcomes(names)
    builder = EstimandBuilder(model, decisions, outcomes, evidence, seed)
    builder.use_boosting = model.roles.requires_scores or not builder.is_discrete
    try:
        estimand = None if is_sequential else builder.build_estimand()
    except ResourceLimitError:
        if builder.use_boosting:
            raise
        return EstimatorChoice("network")
    if estimand is None:
        if check_network:
            _check_network_only(EstimandBuilder(model, decisions, outcomes, (), seed))
        return EstimatorChoice("network")
    if not model.roles.requires_scores and _is_network_adequate(builder, estimand):
        return EstimatorChoice("network", estimand)
    if not builder.use_boosting and any(scorer.nuisance.cells is None for scorer in estimand.scorers):
        builder.use_boosting = True
        estimand = builder.build_estimand() or estimand
    return EstimatorChoice("aipw", _account_for_missing_confounders(builder, estimand))


def _is_network_adequate(builder: EstimandBuilder, estimand: Estimand) -> bool:
    model, candidates = builder.model, estimand.source_graphs
    if candidates is None or any(len(outcome.terms) > 1 for outcome in builder.outcomes):
        return False
    relevant_names = {*builder.decisions, *builder.outcome_names, *estimand.covariates}
    relevant_names = relevant_names.union(*(graph.ancestors(relevant_names) for graph in candidates.graphs))
    if not relevant_names.isdisjoint(builder.dataset.continuous_columns) or not _are_cpts_populated(
        builder, estimand, candidates
    ):
        return False
    incomplete = (
        model.counts.incomplete_columns.intersection(estimand.scorers[0].adjustment_set)
        - builder.dataset.missing_at_random
    )
    if model.specified_graph is not None and not incomplete:
        return True
    if _network_agrees_with_aipw(builder, candidates, estimand.scorers, estimand.covariates, _AGREEMENT_LEVEL):
        return model.specified_graph is not None or not _misses_confounder(builder, estimand, candidates)
    return False


def _are_cpts_populated(builder: EstimandBuilder, estimand: Estimand, candidates: CandidateGraphs) -> bool:
    """Return whether nearly every row is in a well-populated parent configuration of each relevant CPT.

    An empty configuration is allowed only if the propensities, too, show a positivity violation.
    """
    model, decisions = builder.model, builder.decisions
    if model.fit_options.pseudo_count or builder.dataset.row_count < MIN_LEARNER_ROWS:
        return True
    for graph, scorer in zip(candidates.graphs, estimand.scorers, strict=True):
        network = model.fit_model(graph)
        if not isinstance(network, BayesianNetwork):
            return False
        for name in network.find_ancestral_set(builder.outcome_names, decisions):
            totals = network.counts[name].values.sum(axis=-1)
            if totals[totals < _MIN_CONFIGURATION_COUNT].sum() > _MAX_SPARSE_FRACTION * totals.sum():
                return False
        has_empty_configuration = network.compute_posterior(builder.outcome_names, actions=decisions).upper is not None
        if has_empty_configuration and scorer.nuisance.propensities.all():
            return False
    return True


def _network_agrees_with_aipw(
    builder: EstimandBuilder,
    candidates: CandidateGraphs,
    scorers: Sequence[Scorer],
    covariates: Sequence[str],
    level: float,
) -> bool:
    """Return whether no network's effect differs from the AIPW estimate, at the Bonferroni-corrected `level`."""
    level /= len(builder.outcomes) * len(set(scorers))
    return all(
        agrees_with_scores(builder.model.fit_model(graph), outcome, scorer.get_scores(outcome), covariates, level)
        for graph, scorer in zip(candidates.graphs, scorers, strict=True)
        for outcome in builder.outcomes
    )


def _misses_confounder(builder: EstimandBuilder, estimand: Estimand, candidates: CandidateGraphs) -> bool:
    """Return whether a covariate predicts both the action and the outcome, given the decisions' learned parents."""
    graph, tests = candidates.graphs[0], builder.tests
    parents = {parent for name in builder.decisions for parent in graph.parents(name)} - {*builder.decisions}
    if not (omitted_covariates := set(estimand.scorers[0].adjustment_set) - parents):
        return False
    scorer = builder.get_scorer(parents)
    associated = tests.find_predictors(tests.compute_action_residuals(scorer.nuisance), omitted_covariates)
    residuals = (scorer.get_scores(outcome).compute_residuals(tests.rows) for outcome in builder.outcomes)
    return bool(associated and tests.find_predictors(residuals, associated))


def _account_for_missing_confounders(builder: EstimandBuilder, estimand: Estimand) -> Estimand:
    """Return `estimand`, with wider confidence intervals if missing values may hide a confounder.

    Raises:
        NotIdentifiableError: The evidence for that is decisive, so the result depends on the missingness mechanism.
    """
    scorer, dataset, roles = estimand.scorers[0], builder.dataset, builder.roles
    names = sorted(set(scorer.adjustment_set).intersection(dataset.report.blank) - dataset.missing_at_random)
    if not names or roles.estimator == "aipw" or roles.randomized or roles.propensity:
        return estimand
    scores = scorer.get_scores(builder.outcomes[0])
    log_ratios = {name: compute_hidden_value_evidence(scores, name) - log(len(names)) for name in names}
    if decisive := [name for name in names if log_ratios[name] > _DECISIVE_LOG_RATIO]:
        raise NotIdentifiableError(
            f"The answer depends on what the missing values in {format_list(decisive)} mean. If the unrecorded value "
            f"influenced the decision, pass {format_parameter('blank', f'{decisive[0]}=unknown')}. If the decision "
            f"was made without it, pass {format_parameter('estimator', 'aipw')}, which treats a missing value as a "
            "separate level."
        )
    if not (suggestive := [name for name in names if log_ratios[name] > _SUGGESTIVE_LOG_RATIO]):
        return estimand
    sample = FoldedSample.from_table(dataset, builder.decisions, [*builder.outcome_names, *suggestive], builder.seed)
    return replace(
        estimand,
        interval_only_scorers=(*estimand.interval_only_scorers, Scorer(sample, scorer.adjustment_set, builder.options)),
    )


def _check_network_only(builder: EstimandBuilder) -> None:
    """Raise if only the network applies to a query, and it was ruled out by the user or is measurably biased."""
    model, decisions = builder.model, format_list(builder.decisions)
    if model.roles.requires_scores:
        raise InvalidParameterError(
            f"The AIPW estimator cannot answer {_NETWORK_ONLY_QUERIES}.", {"estimator": "network"}
        )
    check_binned_variables(model, builder.decisions, builder.outcome_names)
    builder.use_boosting = False
    if (
        model.specified_graph is None
        and builder.dataset is model.dataset
        and (estimand := builder.build_estimand(use_graph=True))
    ):
        candidates, is_checkable = estimand.source_graphs, all(len(outcome.terms) == 1 for outcome in builder.outcomes)
        if (
            candidates
            and is_checkable
            and not _network_agrees_with_aipw(builder, candidates, estimand.scorers, (), _REJECTION_LEVEL)
        ):
            raise NotIdentifiableError(
                f"Only the Bayesian network can answer {_NETWORK_ONLY_QUERIES}, and the learned one misstates the "
                f"effect of {decisions}: its graph lacks an edge or its bins are too coarse. Specify the graph with "
                f"{format_parameter('graph')}, add the edge with {format_parameter('require')}, or pass "
                f"{format_parameter('estimator', 'network')} to accept it."
            )


def check_binned_variables(model: ModelSource, decisions: Sequence[str], outcomes: Sequence[str]) -> None:
    """Raise NotIdentifiableError if a network would block a path with a binned variable, leaving residual bias."""
    binned = {name for name, variable in model.variables.items() if variable.cuts is not None} - {*decisions, *outcomes}
    if not (binned and decisions and outcomes) or model.roles.estimator == "network":
        return
    for graph in (graph.project_latents() for graph in model.find_candidate_graphs(decisions, outcomes).graphs):
        if names := _find_binned_confounders(graph, decisions, outcomes, binned):
            remedy = "Ask the table that it was fitted to, or pass"
            if model.dataset:
                remedy = f"AIPW uses raw values, but cannot answer {_NETWORK_ONLY_QUERIES}. "
                remedy += f"Use finer {format_parameter('bins')} with"
            raise NotIdentifiableError(
                f"The network would adjust for {format_list(names)} in bins, which leaves confounding within each bin. "
                f"{remedy} {format_parameter('estimator', 'network')} to accept that."
            )
        mediators = sorted(binned & graph.descendants(decisions) & graph.ancestors(outcomes))
        if mediators and any(graph.spouses(name) for name in decisions):
            raise NotIdentifiableError(
                f"The network would apply the front-door formula through {format_list(mediators)} in bins, which "
                "biases it. Run effect on the table, which uses the raw values, or pass "
                f"{format_parameter('estimator', 'network')}."
            )


def _find_binned_confounders(
    graph: Graph, decisions: Sequence[str], outcomes: Sequence[str], binned: set[str]
) -> list[str]:
    names: set[str] = set()
    for decision in decisions:
        targets = graph.descendants(decision).intersection(outcomes)
        pre_treatment = graph.ancestors([decision, *targets]) - graph.descendants(decision) - {decision, *targets}
        if targets and not blocks_backdoor_paths(
            graph.replace(bidirected_edges=()), [decision], targets, pre_treatment - binned
        ):
            names |= binned & graph.ancestors(decision)
    return sorted(names)
