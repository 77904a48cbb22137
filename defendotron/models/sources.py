"""The three kinds of loaded source (a dataset, a Bayesian network and an SCM) behind one abstract base class.

A source is immutable. It caches the structures that were learned from it and the models that were fitted to it.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidParameterError, NotIdentifiableError, check_known
from causal.factors.factor import Factor
from causal.factors.variable import Variable
from causal.formatting import format_list
from causal.graphs.admg import Graph
from causal.networks.arc_reversal import reorient_network
from causal.networks.bayesian_network import BayesianNetwork
from causal.networks.protocol import InterventionalModel
from causal.networks.validation import validate_network
from causal.syntax.identifiers import parse_names
from defendotron.models.candidate_graphs import CandidateGraphs, CandidateSearch, restrict_to_knowledge
from defendotron.models.options import FitOptions, select_options
from defendotron.models.roles import VariableRoles
from structure.discovery.background_knowledge import BackgroundKnowledge, parse_background_knowledge
from structure.discovery.options import KNOWLEDGE_FREE_METHODS, PAG_METHODS, DiscoveryOptions
from structure.discovery.registry import discover_structure
from structure.discovery.result import DiscoveryResult
from structure.files import FilePath
from structure.options import KnowledgeOptions, ReadKeywords
from structure.parameters.maximum_likelihood import fit_network
from structure.preprocessing.options import ReadOptions
from structure.tables.contingency import Counts
from structure.tables.dataset import Dataset

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

    from causal.scm.model import StructuralModel

ResultT = TypeVar("ResultT", bound="DataclassInstance")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ModelSource(ABC):
    """The input of every analysis. A subclass sets one of `dataset`, `network` and `scm`; the others are None.

    Attributes:
        name: The name by which messages refer to the source.
        specified_graph: The causal graph that the user or the model file specifies, or None if it is learned.
        saved_discovery: The CPDAG that was saved with a network.
        keywords: The public keywords in force, as passed. They are kept to print a command that repeats the call.
        input_paths: The files that were read, which no output may overwrite.
        origin: The path or example name that reloads the source, or None if there is none.
        description: The description of a bundled example.
        decisions: The decision nodes of an influence diagram.
        utilities: Its additive utility factors.
    """

    name: str
    dataset: Dataset | None = field(default=None, init=False)
    network: BayesianNetwork | None = field(default=None, init=False)
    scm: "StructuralModel | None" = field(default=None, init=False)
    saved_discovery: DiscoveryResult | None = field(default=None, init=False)
    specified_graph: Graph | None = None
    keywords: Mapping[str, Any] = field(default_factory=dict)
    input_paths: tuple[FilePath, ...] = ()
    origin: FilePath | None = None
    description: str = ""
    decisions: tuple[str, ...] = ()
    utilities: tuple[Factor, ...] = ()

    @property
    def graph(self) -> Graph:
        """The specified graph. A learned one is an equivalence class: see `find_candidate_graphs`."""
        if self.specified_graph is None:
            raise InvalidParameterError(
                f"The graph of {self.name} is learned, not specified. Call learn or show to see its CPDAG."
            )
        return self.specified_graph

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The names of the observed variables."""
        return self.specified_graph.observed if self.specified_graph else tuple(self._get_network().variables)

    @cached_property
    def variables(self) -> Mapping[str, Variable]:
        """The observed variables and their states. An SCM has them only if it is discrete."""
        variables = self._get_network().variables
        return {name: variables[name] for name in self.names}

    @cached_property
    def counts(self) -> Counts:
        """The cached contingency tables of a dataset."""
        if self.dataset is None:
            raise InvalidParameterError(f"{self.name} is a model, and this needs a table. Make one with simulate.")
        return Counts(self.dataset)

    @cached_property
    def roles(self) -> VariableRoles:
        return VariableRoles.from_options(self.keywords)

    @cached_property
    def read_options(self) -> ReadOptions:
        return ReadOptions.from_keywords(**select_options(self.keywords, ReadKeywords))

    @cached_property
    def fit_options(self) -> FitOptions:
        return FitOptions.from_keywords(self.keywords)

    @cached_property
    def discovery_options(self) -> DiscoveryOptions:
        return DiscoveryOptions.from_keywords(self.keywords)

    @cached_property
    def knowledge(self) -> BackgroundKnowledge:
        """The background knowledge in the keywords `forbid`, `require` and `tiers`."""
        return parse_background_knowledge(**select_options(self.keywords, KnowledgeOptions))

    @cached_property
    def estimator_cache(self) -> dict[object, Any]:
        """The results of `select_estimator`, which hold their fitted nuisance models."""
        return {}

    def with_options(self, options: Mapping[str, Any]) -> Self:
        """Return the source with the public keywords in `options` added to those in force."""
        if not options:
            return self
        graph = self.specified_graph
        if "hidden" in options and self.dataset is None:
            graph = self.graph.replace(latent=[*self.graph.latent, *parse_names(options["hidden"])])
        return replace(self, specified_graph=graph, keywords={**self.keywords, **options})

    def with_cpt(self, name: str, probabilities: ArrayLike) -> "ModelSource":
        """Return a copy of a network in which `probabilities` is the CPT of `name`."""
        raise InvalidParameterError(
            f"Only a Bayesian network with a specified graph has CPTs to change, and {self.name} is not one."
        )

    def check_names(self, names: Iterable[str]) -> None:
        """Raise InvalidParameterError for the first of `names` that is not an observed variable."""
        for name in names:
            if name in self._name_set:
                continue
            if self.specified_graph and name in self.specified_graph.latent:
                raise InvalidParameterError(f"{name} is hidden, so it cannot be observed, intervened on or queried.")
            if self.dataset and not self.specified_graph:
                self.dataset.check_columns([name])
            check_known([name], self.names, "graph variable" if self.dataset else "variable")

    def attach_provenance(self, result: ResultT) -> ResultT:
        """Return `result` with the row count and the preprocessing report, if the source is a dataset."""
        return result

    def build_background_knowledge(self, treatments: Sequence[str] = ()) -> BackgroundKnowledge:
        """Return `knowledge`, extended with the temporal order that the roles imply around `treatments`."""
        knowledge, before, graph = self.knowledge, self.roles.pre_treatment, self.specified_graph
        excluded = self.dataset.report.set_aside if self.dataset else {}
        after = [name for name in self.roles.after if name not in excluded]
        self.check_names(name for name in (*knowledge.names, *before, *after) if not (graph and name in graph))
        self.check_names(filter(None, [self.roles.propensity]))
        if self.saved_discovery:
            knowledge |= self.saved_discovery.knowledge
        # One of several treatments may precede the others.
        if treatments and set(treatments) <= set(before):
            parameter = format_parameter("before" if treatments[0] in self.roles.before else "covariates")
            raise InvalidParameterError(
                f"{parameter} names the variables that precede {format_list(treatments)}, so it cannot name that too."
            )
        if self.roles.randomized:
            incoming_edges = ((name, treatment) for name in self.names for treatment in treatments if name != treatment)
            knowledge |= BackgroundKnowledge(forbidden=tuple(incoming_edges))
        knowledge = knowledge.with_tiers(treatments, [name for name in after if name not in treatments])
        return knowledge.with_tiers(before, [name for name in treatments if name not in before])

    def discover_structure(self, knowledge: BackgroundKnowledge | None = None) -> DiscoveryResult:
        """Return the learned or saved structure under `knowledge`, which defaults to the source's own."""
        return self._learn_structure(self.build_background_knowledge() if knowledge is None else knowledge)

    def find_candidate_graphs(
        self, treatments: Sequence[str] = (), outcomes: Sequence[str] = (), other_nodes: Sequence[str] = ()
    ) -> CandidateGraphs:
        """Return the graphs over which the effect of `treatments` on `outcomes` must be aggregated.

        The undirected edges at `other_nodes` are enumerated too. With no such nodes and no treatments the result is
        one graph, which is valid for observational queries.

        >>> from defendotron import load
        >>> load("adbot", columns="A, H, I").source.find_candidate_graphs(["A"], ["I"]).graphs
        (Graph('A -> H; H -> I'), Graph('H -> A; H -> I'))
        """
        key = (tuple(sorted(treatments)), tuple(sorted(outcomes)), tuple(sorted(other_nodes)))
        if key not in self._candidate_cache:
            if self.dataset and treatments:
                self.dataset.check_outcomes(outcomes)
            self._candidate_cache[key] = self._enumerate_candidate_graphs(*key)
        return self._candidate_cache[key]

    def fit_model(self, graph: Graph, counts: Counts | None = None) -> InterventionalModel:
        """Return the source's distribution under a candidate `graph`, or the fit to resampled `counts` if given."""
        if counts is not None:
            return self._fit_counts(counts, graph.project_latents())
        if graph not in self._model_cache:
            self._model_cache[graph] = self._build_model(graph.project_latents())
        return self._model_cache[graph]

    def compute_marginal(self, names: Sequence[str]) -> Factor:
        """Return the joint distribution of the observed variables `names` in a network or a discrete SCM."""
        posterior = self._get_network().compute_posterior(names)
        if posterior.upper is not None:
            raise NotIdentifiableError(" ".join(posterior.diagnostics))
        return Factor(posterior.variables, posterior.lower)

    @abstractmethod
    def _get_network(self) -> BayesianNetwork:
        """Return the source's own Bayesian network, with any latent variables."""

    @abstractmethod
    def _build_model(self, graph: Graph) -> InterventionalModel:
        """Return the source's distribution under `graph`, which has no latent nodes."""

    def _learn_structure(self, knowledge: BackgroundKnowledge) -> DiscoveryResult:
        raise InvalidParameterError(f"{self.name} specifies its graph, so there is no structure to learn.")

    def _find_observational_graph(self, knowledge: BackgroundKnowledge) -> CandidateGraphs:
        """Return any one DAG of the equivalence class, since all have the same joint distribution."""
        discovery = self._learn_structure(knowledge)
        graph = self.network.graph if self.network else discovery.consistent_dag
        return CandidateGraphs((graph,), is_learned=True, discovery=discovery)

    def _enumerate_candidate_graphs(
        self, treatments: tuple[str, ...], outcomes: tuple[str, ...], other_nodes: tuple[str, ...]
    ) -> CandidateGraphs:
        knowledge = self.build_background_knowledge(treatments)
        if self.specified_graph is not None:
            if violation := knowledge.find_violation(self.specified_graph):
                raise InvalidParameterError(
                    f"The graph contradicts the background knowledge: {violation}. Change one of the two."
                )
            return CandidateGraphs((self.specified_graph,))
        if not treatments and not other_nodes:
            return self._find_observational_graph(knowledge)
        if (self.saved_discovery.method if self.saved_discovery else self.fit_options.discovery_method) in PAG_METHODS:
            raise NotIdentifiableError(
                "FCI allows hidden common causes anywhere, so its PAG does not identify an intervention. Specify the "
                f"graph with {format_parameter('graph')}, with <-> where FCI found a hidden cause, or learn it with "
                "another method."
            )
        search = CandidateSearch(
            self._learn_structure,
            self.name,
            self.dataset,
            treatments,
            outcomes,
            other_nodes,
            bool(self.roles.pre_treatment),
        )
        return search.enumerate_graphs(knowledge)

    def _fit_counts(self, counts: Counts, graph: Graph) -> InterventionalModel:
        if graph.bidirected_edges:
            from structure.parameters.semi_markovian import fit_semi_markovian  # Imports the ID and LP solvers.

            return fit_semi_markovian(counts, graph, self.fit_options.pseudo_count)
        return fit_network(counts, graph, self.fit_options.pseudo_count)

    @cached_property
    def _name_set(self) -> frozenset[str]:
        return frozenset(self.names)

    @cached_property
    def _candidate_cache(self) -> dict[object, CandidateGraphs]:
        return {}

    @cached_property
    def _model_cache(self) -> dict[Graph, InterventionalModel]:
        return {}

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}: {len(self.names)} variables>"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DataSource(ModelSource):
    """A dataset. Its graph is specified or learned, and its CPTs are fitted under each candidate graph."""

    dataset: Dataset = field()

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(self.dataset.variables)

    @cached_property
    def variables(self) -> Mapping[str, Variable]:
        return dict(self.dataset.variables)

    def attach_provenance(self, result: ResultT) -> ResultT:
        return replace(result, rows=self.dataset.row_count, reading=self.dataset.report)

    def _get_network(self) -> BayesianNetwork:
        raise TypeError("A DataSource has no network until one is fitted; call fit_model.")

    def _build_model(self, graph: Graph) -> InterventionalModel:
        return self._fit_counts(self.counts, graph)

    def _learn_structure(self, knowledge: BackgroundKnowledge, use_default_method: bool = False) -> DiscoveryResult:
        options = DiscoveryOptions() if use_default_method else self.discovery_options
        method = "auto" if use_default_method else self.fit_options.discovery_method or "auto"
        # If the search accepts no background knowledge, the query's temporal order only restricts its CPDAG.
        search_knowledge = self.build_background_knowledge() if method in KNOWLEDGE_FREE_METHODS else knowledge
        key = method, search_knowledge
        if key not in self._discovery_cache:
            self._discovery_cache[key] = discover_structure(self.counts, method, search_knowledge, options)
        remedy = "Use the default method, whose search respects that order."
        return restrict_to_knowledge(self._discovery_cache[key], knowledge, method, remedy)

    def _find_observational_graph(self, knowledge: BackgroundKnowledge) -> CandidateGraphs:
        if self.fit_options.discovery_method not in PAG_METHODS:
            return super()._find_observational_graph(knowledge)
        discovery = self._learn_structure(knowledge, use_default_method=True)
        note = "FCI's result has no probability tables, so the default search learned the graph."
        return CandidateGraphs((discovery.consistent_dag,), is_learned=True, notes=(note,), discovery=discovery)

    @cached_property
    def _discovery_cache(self) -> dict[tuple[str, BackgroundKnowledge], DiscoveryResult]:
        return {}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class NetworkSource(ModelSource):
    """A Bayesian network or an influence diagram. It has either `specified_graph` or `saved_discovery`."""

    network: BayesianNetwork = field()
    saved_discovery: DiscoveryResult | None = None

    def with_cpt(self, name: str, probabilities: ArrayLike) -> ModelSource:
        if self.specified_graph is None:
            return super().with_cpt(name, probabilities)
        check_known([name], self.network.cpts)
        cpts = {**self.network.cpts, name: Factor(self.network.cpts[name].variables, np.array(probabilities, float))}
        counts = {other: factor for other, factor in self.network.counts.items() if other != name}
        network = validate_network(replace(self.network, cpts=cpts, counts=counts), "The changed model")
        return replace(self, network=network, origin=None)

    def _get_network(self) -> BayesianNetwork:
        return self.network

    def _build_model(self, graph: Graph) -> InterventionalModel:
        if self.specified_graph is None:
            return reorient_network(self.network, graph)
        if self.specified_graph.latent:
            from causal.bounds.semi_markovian_model import SemiMarkovianModel  # Imports the ID and LP solvers.

            return SemiMarkovianModel(graph, self.variables, self.compute_marginal)
        return self.network

    def _learn_structure(self, knowledge: BackgroundKnowledge) -> DiscoveryResult:
        if self.saved_discovery is None:
            return super()._learn_structure(knowledge)
        remedy = "Ask the table that it was learned from, so that the search can respect that order."
        return restrict_to_knowledge(self.saved_discovery, knowledge, self.name, remedy)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SCMSource(ModelSource):
    """A structural causal model. A discrete one is compiled to a Bayesian network on first use."""

    scm: "StructuralModel" = field()

    def _get_network(self) -> BayesianNetwork:
        return self._compiled_network

    def _build_model(self, graph: Graph) -> InterventionalModel:
        return self._compiled_network

    @cached_property
    def _compiled_network(self) -> BayesianNetwork:
        return self.scm.compile_network()


@dataclass(frozen=True, eq=False, repr=False)
class SourceHandle:
    """The base of the public `Model`, by which the layers below the API recognize one."""

    source: ModelSource


def get_loaded_source(value: object) -> ModelSource | None:
    """Return the source that `value` is or wraps, or None if `value` has yet to be read."""
    if isinstance(value, SourceHandle):
        return value.source
    return value if isinstance(value, ModelSource) else None
