"""The result type that every structure-learning method returns."""

from dataclasses import dataclass, field

from causal.graphs.admg import Edge, Graph
from causal.graphs.extensions import ConsistentExtensions
from causal.graphs.pdag import PDAG
from structure.discovery.background_knowledge import BackgroundKnowledge


@dataclass(frozen=True)
class DiscoveryResult:
    """A learned Markov equivalence class.

    Attributes:
        method: The name of the algorithm.
        pdag: The CPDAG, with the further edges oriented that `knowledge` determines.
        knowledge: The background knowledge that the result satisfies.
        dag: The DAG at which a score-based method terminated.
        bic: The BIC of `dag`, whichever score was maximized.
        score: The name of the score that was maximized.
        marks: The edges of FCI's partial ancestral graph (PAG), such as `("A", "o->", "B")`.
        bidirected_edges: The `<->` edges of the PAG.
        conflicts: The edges that the independence tests orient both ways or into a cycle.
        notes: Diagnostics of the search.
        order_count: The number of column orders that pgmpy-hc searched.
        best_order_count: The number of those orders that reached the best score.
    """

    method: str
    pdag: PDAG
    knowledge: BackgroundKnowledge = field(default_factory=BackgroundKnowledge)
    dag: Graph | None = None
    bic: float | None = None
    score: str | None = None
    marks: tuple[tuple[str, str, str], ...] = ()
    bidirected_edges: tuple[Edge, ...] = ()
    conflicts: tuple[Edge, ...] = ()
    notes: tuple[str, ...] = ()
    order_count: int | None = None
    best_order_count: int | None = None

    @property
    def consistent_dag(self) -> Graph:
        """One DAG of the class, for observational queries. It orients the undirected edges arbitrarily."""
        if self.dag is not None:
            return self.dag
        extensions = self.find_consistent_extensions(self.knowledge)
        if extensions.first_order is None:
            extensions = ConsistentExtensions(self.pdag).relax_colliders()
        return extensions.build_dag(extensions.first_order or ())

    def find_consistent_extensions(self, knowledge: BackgroundKnowledge) -> ConsistentExtensions:
        """Return the DAG extensions that satisfy `knowledge`. An edge in `conflicts` may have either orientation."""
        conflict_nodes = {name for edge in self.conflicts for name in edge}
        relaxed = self.knowledge.find_consistent_extensions(self.pdag, conflict_nodes).relax_colliders()
        return knowledge.find_consistent_extensions(self.pdag, relaxed.allowed_colliders)
