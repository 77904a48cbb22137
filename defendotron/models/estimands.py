"""Backdoor identification on a dataset, from a specified graph, the variable roles or a learned CPDAG."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidParameterError, NotIdentifiableError
from causal.formatting import format_list
from causal.graphs.admg import Graph
from defendotron.models.candidate_graphs import CandidateGraphs
from defendotron.models.sources import ModelSource
from defendotron.rendering.diagnostics import format_mediator_hint
from structure.effects.adjustment_sets import (
    blocks_backdoor_paths,
    find_adjustment_set,
    find_decisive_relatives,
    list_alternative_sets,
    split_material_alternatives,
)
from structure.effects.associations import AssociationTests
from structure.effects.cross_fitting import EstimationOptions
from structure.effects.folds import FoldedSample
from structure.effects.outcomes import Outcome, Scorer
from structure.options import SearchOptions
from structure.stats.features import MAX_ONE_HOT_LEVELS, get_column
from structure.tables.dataset import Dataset

_DISCOVERY_KEYWORDS = frozenset({"learn", "forbid", "require", *SearchOptions.__annotations__})


@dataclass(frozen=True)
class Estimand:
    """A backdoor adjustment, with a scorer for each adjustment set that the inputs leave open.

    Attributes:
        scorers: A result is the hull of their estimates. The first ones correspond to `source_graphs`, in order.
        interval_only_scorers: Alternatives that agree within sampling error, and only widen a confidence interval.
        covariates: The variables that a policy may use.
        assumed_graphs: The graph that each adjustment set assumes, with the notes and the orientation hint.
        source_graphs: The specified or learned graphs, or None if the adjustment sets do not all come from them.
        outcome_names: The columns of the outcomes.
    """

    scorers: tuple[Scorer, ...]
    interval_only_scorers: tuple[Scorer, ...]
    covariates: tuple[str, ...]
    assumed_graphs: CandidateGraphs
    source_graphs: CandidateGraphs | None
    outcome_names: tuple[str, ...]

    @property
    def distinct_scorers(self) -> list[Scorer]:
        return list(dict.fromkeys(self.scorers))

    @property
    def adjustment_set(self) -> tuple[str, ...] | None:
        """The adjustment set, or None if there are several."""
        return self.scorers[0].adjustment_set if len(self.distinct_scorers) == 1 else None


class EstimandBuilder:
    """Identifies the effect of `decisions` on `outcomes` given the variables in `evidence`.

    `use_boosting` is passed on to the nuisance learners of each scorer that is created after it is set.
    """

    def __init__(
        self,
        model: ModelSource,
        decisions: Sequence[str],
        outcomes: Sequence[Outcome],
        evidence: Collection[str],
        seed: int,
    ) -> None:
        self.model, self.roles, self.seed = model, model.roles, seed
        self.decisions, self.outcomes, self.evidence = tuple(decisions), outcomes, frozenset(evidence)
        self.outcome_names = tuple(dict.fromkeys(name for outcome in outcomes for name in outcome.names))
        self.knowledge = model.build_background_knowledge(decisions)
        self._scorers: dict[tuple[frozenset[str], bool], Scorer] = {}
        self.use_boosting = True

    @cached_property
    def dataset(self) -> Dataset:
        """The columns that the query may use, including any high-cardinality one that could be a confounder."""
        dataset = self.model.counts.dataset
        required_names = {
            *self.decisions,
            *self.outcome_names,
            *self.evidence,
            *self.roles.names,
            *self.knowledge.names,
        }
        if dataset.detailed is not None and (
            required_names - dataset.variables.keys() or self._has_high_cardinality_confounder(dataset)
        ):
            dataset = dataset.detailed
        required_names -= set(self.roles.after).difference(self.outcome_names, self.evidence)
        if self.roles.covariates is not None and dataset.variables.keys() - required_names:
            return replace(
                dataset.select([name for name in dataset.variables if name in required_names]),
                report=dataset.report,
                missing_at_random=dataset.missing_at_random,
            )
        return dataset

    @cached_property
    def is_discrete(self) -> bool:
        """Whether a Bayesian network can hold every variable that may precede the decision without loss."""
        names = self.dataset.variables.keys() - self._post_treatment
        return self.dataset.continuous_columns.keys().isdisjoint(names | {*self.outcome_names}) and all(
            len(variable) <= MAX_ONE_HOT_LEVELS for variable in self.dataset.variables.values()
        )

    def build_estimand(self, use_graph: bool = False) -> Estimand | None:
        """Return the estimand, or None if no backdoor adjustment identifies the query.

        The graph is learned if the dataset is all discrete or all continuous, or if `use_graph` is set.
        A graph learned from bins would establish no direction, so a mixed dataset is tested on its raw columns.
        """
        self.roles.check_query_roles(self.decisions, self.outcome_names)
        is_ordered = not any(self.knowledge.precedes(*pair) for pair in product(self.outcome_names, self.decisions))
        has_time_varying_covariate = any(
            self.knowledge.precedes(*pair) for pair in product(self._post_treatment, self.decisions)
        )
        if not self.evidence.isdisjoint(self.outcome_names) or self.sample.action_count < 2:
            return None
        if self.model.specified_graph is not None:
            return self._identify_from_specified_graph()
        if not is_ordered or has_time_varying_covariate or not self.evidence.isdisjoint(self._post_treatment):
            return None
        is_continuous = self._unordered and self.dataset.continuous_columns.keys() == self.dataset.variables.keys()
        is_homogeneous = self.is_discrete or is_continuous or not _DISCOVERY_KEYWORDS.isdisjoint(self.model.keywords)
        is_learnable = self.dataset is self.model.dataset and not self.roles.is_adjustment_set_known
        if use_graph or (is_learnable and is_homogeneous):
            return self._identify_from_cpdag()
        return self._identify_from_roles()

    def get_scorer(self, names: Collection[str]) -> Scorer:
        """Return the cached AIPW scorer for the adjustment set `names`."""
        key = frozenset(names), self.use_boosting
        if key not in self._scorers:
            self._scorers[key] = Scorer(self.sample, names, self.options)
        return self._scorers[key]

    @property
    def options(self) -> EstimationOptions:
        roles, scheduler = self.roles, self.model.fit_options.scheduler
        return EstimationOptions(
            roles.randomized,
            roles.propensity,
            roles.outcome_model,
            roles.propensity_model,
            scheduler,
            self.use_boosting,
        )

    @cached_property
    def sample(self) -> FoldedSample:
        """The cross-fitting sample. A missing covariate is a separate level, unless it is missing at random."""
        missing_at_random = [
            name
            for name in self.dataset.missing_at_random
            if name in self.dataset.variables and name not in self._never_adjusted
        ]
        return FoldedSample.from_table(
            self.dataset, self.decisions, [*self.outcome_names, *missing_at_random], self.seed
        )

    @cached_property
    def tests(self) -> AssociationTests:
        return AssociationTests(self.sample, [*self._pre_treatment, *self._unordered])

    @cached_property
    def _covariate_names(self) -> list[str]:
        reserved_names = {*self.decisions, *self.outcome_names, self.roles.propensity}
        return [name for name in self.dataset.variables if name not in reserved_names]

    @cached_property
    def _post_treatment(self) -> frozenset[str]:
        pairs = product(self.decisions, {*self._covariate_names, *self.roles.after})
        return frozenset(name for decision, name in pairs if self.knowledge.precedes(decision, name))

    @cached_property
    def _pre_treatment(self) -> frozenset[str]:
        pairs = product([name for name in self._covariate_names if name not in self._post_treatment], self.decisions)
        return frozenset(name for name, decision in pairs if self.knowledge.precedes(name, decision))

    @cached_property
    def _unordered(self) -> frozenset[str]:
        return frozenset(self._covariate_names) - self._pre_treatment - self._post_treatment

    @cached_property
    def _never_adjusted(self) -> frozenset[str]:
        """The variables that no adjustment set holds."""
        if self.model.specified_graph is not None:
            return frozenset(self._covariate_names) - (self._specified_adjustment_set or frozenset())
        return self._post_treatment

    @cached_property
    def _specified_adjustment_set(self) -> frozenset[str] | None:
        graph, incomplete_names = self.model.graph.project_latents(), self.model.counts.incomplete_columns
        required = self.evidence | self._pre_treatment
        return find_adjustment_set(graph, self.decisions, self.outcome_names, required, incomplete_names)

    def _has_high_cardinality_confounder(self, dataset: Dataset) -> bool:
        assert dataset.detailed is not None
        if self.model.specified_graph is not None or self.roles.is_adjustment_set_known:
            return False
        sample = FoldedSample.from_table(dataset.detailed, self.decisions, self.outcome_names, self.seed)
        tests = AssociationTests(sample, dataset.detailed.variables.keys() - dataset.variables.keys())
        associated = tests.find_predictors(tests.compute_action_residuals(), tests.names)
        rows = sample.get_table_rows(tests.rows)
        outcome_columns = [get_column(sample.table, name, rows) for name in self.outcome_names]
        return bool(tests.find_predictors(outcome_columns, associated))

    def _identify_from_specified_graph(self) -> Estimand | None:
        candidates = self.model.find_candidate_graphs(self.decisions, self.outcome_names)
        descendants = candidates.graphs[0].descendants(self.decisions)
        if self._specified_adjustment_set is None or descendants.isdisjoint(self.outcome_names):
            return None
        covariates = tuple(
            name for name in self._covariate_names if name not in descendants and name not in self._post_treatment
        )
        scorer, graph = self.get_scorer(self._specified_adjustment_set), candidates.graphs[0].project_latents()
        if scorer.nuisance.cells is not None and not scorer.nuisance.propensities.all():
            scorer = self._select_parent_scorer(graph, scorer)
        return Estimand((scorer,), (), covariates, candidates, candidates, self.outcome_names)

    def _select_parent_scorer(self, graph: Graph, scorer: Scorer) -> Scorer:
        """Return the scorer of the decisions' parents if it is valid and has fewer positivity violations."""
        parents = {name for decision in self.decisions for name in graph.parents(decision)} - {*self.decisions}
        parents |= self.evidence | self._pre_treatment
        if (
            not parents.isdisjoint(graph.descendants(self.decisions))
            or not blocks_backdoor_paths(graph, self.decisions, self.outcome_names, parents)
            or self._find_unbalanced(parents, set(scorer.adjustment_set) - parents)
        ):
            return scorer
        candidates = scorer, self.get_scorer(parents)
        return min(candidates, key=lambda option: self.sample.counts @ (option.nuisance.propensities == 0).sum(axis=1))

    def _identify_from_cpdag(self) -> Estimand | None:
        candidates = self.model.find_candidate_graphs(self.decisions, self.outcome_names)
        descendants_by_graph = [graph.descendants(self.decisions) for graph in candidates.graphs]
        adjustment_sets = [self._pre_treatment | (self._unordered - names) for names in descendants_by_graph]
        for graph, descendants, names in zip(candidates.graphs, descendants_by_graph, adjustment_sets, strict=True):
            is_valid = blocks_backdoor_paths(graph, self.decisions, self.outcome_names, names)
            if not is_valid or descendants.isdisjoint(self.outcome_names) or not descendants.isdisjoint(self.evidence):
                return None
        scorers = [self.get_scorer(names) for names in adjustment_sets]
        ambiguous = (
            self._find_weakly_oriented(candidates.graphs[0], adjustment_sets[0])
            if self.is_discrete
            else frozenset[str]()
        )
        associated = self.tests.find_predictors(self.tests.compute_action_residuals(), ambiguous) if ambiguous else []
        material, interval_only = self._add_alternatives(scorers, associated, associated)
        covariates = tuple(
            name for name in self._covariate_names if all(name in scorer.adjustment_set for scorer in material)
        )
        assumed_graphs = self._build_assumed_graphs(material, covariates, ())
        if len(material) > len(scorers):
            return Estimand(tuple(material), tuple(interval_only), covariates, assumed_graphs, None, self.outcome_names)
        assumed_graphs = replace(
            assumed_graphs, undirected_edges=candidates.undirected_edges, orientation_hint=candidates.orientation_hint
        )
        return Estimand(
            tuple(scorers), tuple(interval_only), covariates, assumed_graphs, candidates, self.outcome_names
        )

    def _find_weakly_oriented(self, graph: Graph, adjusted: frozenset[str]) -> frozenset[str]:
        """Return the variables whose order relative to the decisions rests on a weakly supported orientation."""
        if not self._unordered:
            return self._unordered
        counts, post_treatment = self.model.counts, [*self.decisions, *self.outcome_names, *self._post_treatment]
        before = find_decisive_relatives(counts, graph, [*self.decisions, *self._pre_treatment], forwards=False)
        after = find_decisive_relatives(counts, graph, post_treatment, forwards=True)
        return self._unordered - self.evidence - (before & adjusted) - (after - adjusted)

    def _identify_from_roles(self) -> Estimand:
        pre_treatment, unordered = self._pre_treatment, self._unordered
        if self.roles.randomized and pre_treatment:
            self._check_randomized(pre_treatment)
        if unordered and not self.roles.is_adjustment_set_known:
            before, after = self.tests.orient_variables(sorted(pre_treatment), sorted(unordered))
            self._check_time_varying_confounders(sorted(after))
            pre_treatment, unordered = pre_treatment | before, unordered - before - after
        associated = self._find_unbalanced(pre_treatment, unordered)
        if unsafe_evidence := sorted(self.evidence - pre_treatment - unordered.difference(associated)):
            raise NotIdentifiableError(
                f"{unsafe_evidence[0]} is associated with {format_list(self.decisions)}, which may change it, so "
                f"conditioning on it could select different rows under each action. If {unsafe_evidence[0]} is "
                f"pre-treatment, pass {format_parameter('before', unsafe_evidence[0])}."
            )
        pre_treatment, unordered = pre_treatment | self.evidence, unordered - self.evidence
        scorers, interval_only = [self.get_scorer(pre_treatment)], list[Scorer]()
        if not self.roles.is_adjustment_set_known:
            scorers, interval_only = self._add_alternatives(scorers, unordered, associated)
        if len(scorers) > 1:
            self._check_time_varying_confounders(associated)
        # Where many variables confound only together, none of them is known to be balanced.
        balanced = unordered.difference(associated) if associated or len(scorers) == 1 else frozenset()
        covariates = tuple(name for name in self._covariate_names if name in pre_treatment or name in balanced)
        candidates = self._build_assumed_graphs(scorers, covariates, associated)
        if self.roles.randomized and associated:
            caution = (
                f"The actions differ in {format_list(associated)}, which must therefore have been measured afterwards. "
                "Otherwise the log is not randomized, and the answer is wrong."
            )
            candidates = replace(candidates, notes=(f"{candidates.notes[0]} {caution}",))
        return Estimand(tuple(scorers), tuple(interval_only), covariates, candidates, None, self.outcome_names)

    def _find_unbalanced(self, adjusted: Collection[str], names: Collection[str]) -> list[str]:
        """Return those of `names` that predict the action given the `adjusted` variables."""
        if not names:
            return []
        return self.tests.find_predictors(
            self.tests.compute_action_residuals(self.get_scorer(adjusted).nuisance), names
        )

    def _check_time_varying_confounders(self, names: Collection[str]) -> None:
        """Raise NotIdentifiableError if one of `names` may follow one decision and confound another.

        Both including and omitting such a time-varying confounder are biased, so no hull over sets bounds the effect.
        """
        if len(self.decisions) < 2:
            return
        predictors_by_decision = [
            self.tests.find_predictors(residuals, names) for residuals in self.tests.compute_decision_residuals()
        ]
        if time_varying := [
            name for name in names if sum(name in associated for associated in predictors_by_decision) > 1
        ]:
            first, *_, last = self.decisions
            raise NotIdentifiableError(
                f"The data cannot tell whether {time_varying[0]} comes before {format_list(self.decisions)}, "
                f"after them or between them. Name it in {format_parameter('before')} or {format_parameter('after')}, "
                f"or give the order, as in {format_parameter('tiers', f'{first} < {time_varying[0]} < {last}')}."
            )

    def _check_randomized(self, names: Collection[str]) -> None:
        if predictors := self.tests.find_predictors(self.tests.compute_action_residuals(), names, decisive=True):
            randomized = format_parameter("randomized", True)
            raise InvalidParameterError(
                f"{randomized} says that {format_list(self.decisions)} was assigned at random, but "
                f"{format_list(predictors)} decisively predicts it. Leave out {randomized} to adjust for that or, if "
                f"it was measured after the decision, name it in {format_parameter('after')}."
            )

    def _add_alternatives(
        self, scorers: Sequence[Scorer], ambiguous: Collection[str], associated: Collection[str]
    ) -> tuple[list[Scorer], list[Scorer]]:
        """Return `scorers` with the alternative sets that change the estimate, and those that do not."""
        if not ambiguous:
            return list(scorers), []
        unadjusted = self.get_scorer(set(scorers[0].adjustment_set).difference(ambiguous))
        adjustment_sets = list_alternative_sets(
            self.tests, unadjusted.get_scores(self.outcomes[0]), ambiguous, associated
        )
        return split_material_alternatives(scorers, adjustment_sets, self.get_scorer, self.outcomes)

    def _build_assumed_graphs(
        self, scorers: Sequence[Scorer], covariates: Collection[str], associated: Collection[str]
    ) -> CandidateGraphs:
        """Return the graph that each adjustment set assumes, in which no edge is dropped for being weak."""
        adjustment_sets = [set(scorer.adjustment_set) for scorer in dict.fromkeys(scorers)]
        graphs = []
        for names in adjustment_sets:
            post_treatment = [name for name in self._covariate_names if name not in names and name not in covariates]
            edges = [
                *product(() if self.roles.randomized else names, self.decisions),
                *product([*names, *covariates, *self.decisions], self.outcome_names),
                *product(self.decisions, post_treatment),
            ]
            graphs.append(
                Graph(nodes=[*self.decisions, *self.outcome_names, *self._covariate_names], directed_edges=edges)
            )
        disputed = [name for name in self._covariate_names if len({name in names for names in adjustment_sets}) > 1]
        disputed = [name for name in disputed if name in associated] or disputed
        undirected_edges = tuple(sorted((min(pair), max(pair)) for pair in product(self.decisions, disputed)))
        hint = format_mediator_hint(self.decisions, disputed) if disputed else ""
        return CandidateGraphs(tuple(graphs), True, undirected_edges, (self._describe_assumption(),), hint)

    def _describe_assumption(self) -> str:
        decisions, outcomes = format_list(self.decisions), format_list(self.outcome_names)
        if self.roles.randomized:
            return f"The answer assumes that {decisions} was assigned at random."
        if self.roles.propensity:
            return f"The answer assumes that {decisions} was assigned with the probability in {self.roles.propensity}."
        subject = "the decisions" if len(self.decisions) > 1 else decisions
        return f"The answer assumes that every common cause of {subject} and {outcomes} is adjusted for."
