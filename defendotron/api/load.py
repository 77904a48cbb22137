"""`load`, and the `Model` facade that it returns."""

from collections.abc import Mapping
from typing import Any, Unpack

from numpy.typing import ArrayLike

from causal.exceptions import InvalidParameterError
from causal.factors.variable import Variable
from causal.graphs.admg import Graph
from causal.networks.bayesian_network import BayesianNetwork
from causal.networks.pgmpy_adapter import to_pgmpy
from causal.syntax.identifiers import AssignmentLike, NamesLike, parse_assignment, parse_names
from causal.syntax.query_parser import ParsedQuery
from defendotron.analysis.marginals import estimate_marginals
from defendotron.api.ask import ask
from defendotron.api.sources import open_source
from defendotron.models.options import Source, SourceOptions
from defendotron.models.sources import SourceHandle
from defendotron.results.queries import MarginalsResult, QueryResult


class Model(SourceHandle):
    """A loaded table, Bayesian network or SCM, which caches the graphs learned from it and the models fitted to it.

    `load` returns one, and every function accepts it as its `source`.

    Args:
        source: The internal source. Call `load` instead of this constructor.
    """

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the observed variables."""
        return self.source.names

    @property
    def variables(self) -> Mapping[str, Variable]:
        """The observed variables and their states, by name. An SCM has them only if it is discrete."""
        return self.source.variables

    @property
    def graph(self) -> Graph:
        """The specified causal graph. Raises InvalidParameterError if the graph is learned."""
        return self.source.graph

    def ask(self, question: str | ParsedQuery, **options: Any) -> QueryResult:
        """Evaluate a query on this model.

        Args:
            question: The query, such as `"P(H=1 | do(V=1))"`.
            **options: The keywords of `defendotron.ask`.

        Returns:
            The result of `defendotron.ask`.

        Raises:
            DefendotronError: As for `defendotron.ask`.
        """
        return ask(self.source, question, **options)

    def marginals(
        self, given: AssignmentLike = None, do: AssignmentLike = None, outcomes: NamesLike = None
    ) -> MarginalsResult:
        """Compute the posterior marginal of every variable in one pass.

        Args:
            given: The evidence, as `"A=1, B=0"` or a mapping.
            do: The interventions, in the same form.
            outcomes: Variables that are assumed not to cause those in `do`, if the graph is learned.

        Returns:
            A result that maps each variable to its distribution, with bounds for what is not point-identified.

        Raises:
            InvalidParameterError: A variable or a state is unknown.
            ZeroProbabilityEvidenceError: The evidence has probability 0.

        >>> round(load("sevh").marginals(do="V=1")["H"]["1"], 3)
        0.664
        """
        evidence = parse_assignment(given, "given")
        interventions = parse_assignment(do, "do")
        estimates = estimate_marginals(self.source, evidence, interventions, parse_names(outcomes))
        return self.source.attach_provenance(MarginalsResult.from_estimates(estimates))

    def with_table(self, name: str, probabilities: ArrayLike) -> "Model":
        """Replace one conditional probability table (CPT) of a Bayesian network.

        Args:
            name: The variable whose CPT is replaced.
            probabilities: An array with one axis for each parent, followed by one for the variable's states.

        Returns:
            A new model. This one is unchanged.

        Raises:
            InvalidParameterError: The model is not a network with a specified graph, or `name` is unknown.
            InvalidDataError: `probabilities` has the wrong shape, or a row that is not a distribution.

        >>> load("sevh").with_table("S", [1, 0]).ask("P(V=1)")
        P(V=1) = 0.2
        """
        return Model(self.source.with_cpt(name, probabilities))

    def to_pgmpy(self) -> Any:
        """Convert the network, or the one fitted to a table under its specified graph.

        Returns:
            A pgmpy `DiscreteBayesianNetwork`.

        Raises:
            InvalidParameterError: The model is an SCM, has latent confounders, or has a learned graph.
        """
        network = None if self.source.scm else self.source.fit_model(self.graph)
        if not isinstance(network, BayesianNetwork):
            raise InvalidParameterError(
                f"{self.source.name} has equations or hidden causes, which a pgmpy network cannot hold."
            )
        return to_pgmpy(network)

    def __repr__(self) -> str:
        return f"<Model {self.source.name}: {len(self.names)} variables>"


def load(source: Source, **options: Unpack[SourceOptions]) -> Model:
    """Read a table or a model once, so that many queries share what is learned and fitted from it.

    Args:
        source: A table (a path or a DataFrame), a model file, the name of a bundled example, a pgmpy network, a
            `StructuralModel`, or a `Model`.
        **options: The source options: how to read a table, its graph or how to learn one, background knowledge,
            variable roles and the estimator.

    Returns:
        A `Model`, which every function accepts as its `source`.

    Raises:
        InvalidParameterError: An option is unknown, does not apply to the source, or contradicts another.
        InvalidDataError: The table or the model file is malformed.

    >>> load("sevh").graph
    Graph('E -> H; S -> E; S -> V; V -> H')
    """
    return Model(open_source(source, options))
