"""The candidate graphs of a causal query: representative DAGs of a learned Markov equivalence class.

An intervention divides the joint distribution by the CPT of the treatment. DAGs that give the treatments the same
parents therefore agree, and one DAG per local orientation suffices, however large the class is (as in IDA).
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, product

from causal.exceptions import InvalidParameterError, NotIdentifiableError, ResourceLimitError
from causal.formatting import format_list
from causal.graphs.admg import Edge, Graph
from causal.graphs.extensions import orient_by_order
from defendotron.rendering.diagnostics import format_mediator_hint, format_orientation_hint
from structure.discovery.background_knowledge import BackgroundKnowledge
from structure.discovery.options import KNOWLEDGE_FREE_METHODS
from structure.discovery.result import DiscoveryResult
from structure.tables.dataset import Dataset

MAX_CANDIDATE_GRAPHS = 512
"""The maximum number of orientations of the undirected edges at a query's treatments."""

_SIGNIFICANCE_LEVEL = 0.05


@dataclass(frozen=True)
class CandidateGraphs:
    """One graph for each orientation of the undirected edges that are relevant to a query.

    Attributes:
        graphs: The candidates. A specified graph is the only one.
        is_learned: Whether the graphs were learned from data.
        undirected_edges: The edges whose orientation differs between the graphs.
        notes: The assumptions, which hold whatever the result is.
        orientation_hint: The parameters that would orient `undirected_edges`, for a result that depends on them.
        added_edges: The edges that the search omitted and the query requires.
        discovery: The result of the search.
    """

    graphs: tuple[Graph, ...]
    is_learned: bool = False
    undirected_edges: tuple[Edge, ...] = ()
    notes: tuple[str, ...] = ()
    orientation_hint: str = ""
    added_edges: tuple[Edge, ...] = ()
    discovery: DiscoveryResult | None = None


@dataclass(frozen=True)
class CandidateSearch:
    """The enumeration of candidate graphs for the effect of `treatments` on `outcomes`.

    Attributes:
        discover: Returns the learned structure under the given background knowledge.
        source_name: The name of the source, for messages.
        dataset: The data, or None if the structure was saved without them.
        other_nodes: Further nodes whose undirected edges are enumerated.
        has_pre_treatment_role: Whether the user listed pre-treatment variables.
    """

    discover: Callable[[BackgroundKnowledge], DiscoveryResult]
    source_name: str
    dataset: Dataset | None
    treatments: Sequence[str]
    outcomes: Sequence[str]
    other_nodes: Sequence[str]
    has_pre_treatment_role: bool

    def enumerate_graphs(self, knowledge: BackgroundKnowledge) -> CandidateGraphs:
        """Return the DAGs consistent with `knowledge`. If edges were added, also those with a possible mediator."""
        for treatment, outcome in self._pairs:
            if not knowledge.precedes(outcome, treatment):
                knowledge = knowledge.with_tiers([treatment], [outcome])
        candidates = self._enumerate_with_causal_paths(knowledge)
        mediator_edges = self._find_possible_mediators(candidates, knowledge) if candidates.added_edges else []
        if not mediator_edges:
            return candidates
        for treatment, mediator in mediator_edges:
            knowledge = knowledge.with_tiers([treatment], [mediator])
        mediated = self._enumerate_with_causal_paths(knowledge)
        undirected_edges = {*candidates.undirected_edges, *mediated.undirected_edges}
        hint = format_mediator_hint(*(sorted(set(names)) for names in zip(*mediator_edges, strict=True)))
        return replace(
            candidates,
            graphs=tuple(dict.fromkeys(candidates.graphs + mediated.graphs)),
            undirected_edges=tuple(sorted(undirected_edges | {(min(edge), max(edge)) for edge in mediator_edges})),
            orientation_hint=f"{hint} {candidates.orientation_hint}".strip(),
        )

    @cached_property
    def _pairs(self) -> list[Edge]:
        """The (treatment, outcome) pairs of the query."""
        return list(product(self.treatments, [name for name in self.outcomes if name not in self.treatments]))

    def _enumerate_with_causal_paths(self, knowledge: BackgroundKnowledge) -> CandidateGraphs:
        """Return the local orientations, with edges added where none has a path from a treatment to an outcome."""
        discovery, relevant_nodes = self.discover(knowledge), {*self.treatments, *self.other_nodes}
        candidates = self._enumerate_orientations(discovery, knowledge, relevant_nodes)
        has_path = {(x, y): {y in graph.descendants(x) for graph in candidates.graphs} for x, y in self._pairs}
        pathless_pairs = [pair for pair in self._pairs if not any(has_path[pair])]
        # The effect may pass through any variable that is known to follow the treatment and may cause the outcome.
        ordered_pairs = [pair for pair in pathless_pairs if knowledge.precedes(*pair)]
        possible_edges = dict.fromkeys(
            (x, name)
            for x, y in ordered_pairs
            for name in (y, *sorted(discovery.pdag.find_possible_ancestors(y) - {*self.treatments}))
        )
        added_edges = tuple(
            edge for edge in possible_edges if knowledge.precedes(*edge) and knowledge.allows_edge(*edge)
        )
        notes = [_describe_assumptions([pair for pair in self._pairs if knowledge.precedes(*pair)]), *candidates.notes]
        for x, y in pathless_pairs:
            if not knowledge.allows_edge(x, y):
                notes.append(f"The background knowledge rules out {x} -> {y}, and no other path was found.")
        if added_edges:
            notes.append(self._describe_added_edges(ordered_pairs, added_edges))
            # An added edge is estimated given the outcome's other parents, so the edges at the outcome are relevant.
            relevant_nodes |= {outcome for _, outcome in ordered_pairs}
            candidates = self._enumerate_orientations(discovery, knowledge, relevant_nodes)
            graphs = (graph.replace(directed_edges=graph.directed_edges + added_edges) for graph in candidates.graphs)
            candidates = replace(candidates, graphs=tuple(graphs))
        hint = candidates.orientation_hint
        if disputed_paths := [f"from {x} to {y}" for x, y in self._pairs if len(has_path[x, y]) > 1]:
            paths = format_list(disputed_paths, "or")
            hint += f" Some of the graphs have no path {paths}, and there a small effect shows as none."
        return replace(candidates, notes=tuple(notes), orientation_hint=hint, added_edges=added_edges)

    def _enumerate_orientations(
        self, discovery: DiscoveryResult, knowledge: BackgroundKnowledge, relevant_nodes: Collection[str]
    ) -> CandidateGraphs:
        """Return one consistent extension for each orientation of the edges at `relevant_nodes`."""
        extensions = discovery.find_consistent_extensions(knowledge)
        orders = list(islice(extensions.iter_local_orientations(relevant_nodes), MAX_CANDIDATE_GRAPHS + 1))
        if not orders:
            raise InvalidParameterError(
                f"The directed edges that {discovery.method} found contradict the temporal order of the query or of "
                "the background knowledge. Use the default method, whose search respects that order."
            )
        edges = [(a, b) for a, b in discovery.pdag.undirected_edges if a in relevant_nodes or b in relevant_nodes]
        exceeds_limit = len(orders) > MAX_CANDIDATE_GRAPHS
        orientations = {edge for order in orders for edge in orient_by_order(order, edges)}
        undirected_edges = tuple(edge for edge in edges if exceeds_limit or {edge, edge[::-1]} <= orientations)
        hint = format_orientation_hint(undirected_edges, orders, self.treatments)
        if exceeds_limit:
            raise ResourceLimitError(
                f"The undirected edges can be oriented in more than {MAX_CANDIDATE_GRAPHS} ways, the limit. {hint}"
            )
        notes = discovery.notes if discovery.dag else ()
        if conflicts := sorted(extensions.allowed_colliders.intersection(name for edge in edges for name in edge)):
            notes += (f"The tests disagree about the edges at {format_list(conflicts)}, so each may point either way.",)
        graphs = tuple(map(extensions.build_dag, orders))
        return CandidateGraphs(graphs, True, undirected_edges, notes, hint, discovery=discovery)

    def _find_possible_mediators(self, candidates: CandidateGraphs, knowledge: BackgroundKnowledge) -> list[Edge]:
        """Return (treatment, variable) pairs in which an added edge conditions on a variable that may be a mediator.

        Such a variable is a possible ancestor of the outcome, is not known to precede the treatment, and is associated
        with it: too weakly for the search to keep an edge, or as a parent that is not listed as pre-treatment.
        """
        from structure.stats.independence import compute_independence_p_value  # Imports SciPy.

        assert candidates.discovery is not None
        assert self.dataset is not None
        graph, pairs = candidates.graphs[0], []
        for treatment in sorted({tail for tail, _ in candidates.added_edges}):
            heads = [head for tail, head in candidates.added_edges if tail == treatment]
            unordered = {
                name
                for name in candidates.discovery.pdag.find_possible_ancestors(heads) - {*self.treatments}
                if not knowledge.precedes(treatment, name)
                and not any(knowledge.precedes(name, other) for other in self.treatments)
            }
            parents = graph.parents(treatment)
            if self.has_pre_treatment_role and candidates.discovery.method not in KNOWLEDGE_FREE_METHODS:
                pairs += [(treatment, name) for name in parents if name in unordered]
            non_ancestors = sorted(unordered - graph.ancestors(treatment))
            for name in non_ancestors:
                p_value = compute_independence_p_value(self.dataset, treatment, name, parents)
                if p_value is not None and p_value < _SIGNIFICANCE_LEVEL / len(non_ancestors):
                    pairs.append((treatment, name))
        return pairs

    def _describe_added_edges(self, pathless_pairs: Sequence[Edge], edges: Sequence[Edge]) -> str:
        """Return the note on `edges`. Raise NotIdentifiableError if there is no dataset to estimate them from."""
        paths = format_list((f"from {x} to {y}" for x, y in pathless_pairs), "or")
        if self.dataset is None:
            raise NotIdentifiableError(
                f"The graph of {self.source_name} was learned and has no path {paths}. A search omits small effects, "
                "so that does not show that the effect is zero. Ask the table that it was learned from."
            )
        return (
            f"The search found no path {paths}. It leaves out small effects, so "
            f"{format_list(f'{a} -> {b}' for a, b in edges)} {'was' if len(edges) == 1 else 'were'} added."
        )


def restrict_to_knowledge(
    discovery: DiscoveryResult, knowledge: BackgroundKnowledge, source_name: str, remedy: str
) -> DiscoveryResult:
    """Return `discovery` restricted to the DAGs that are consistent with `knowledge`. Its own knowledge is kept.

    Raises:
        InvalidParameterError: No DAG is consistent. The message names `source_name` and ends with `remedy`.
    """
    if knowledge == discovery.knowledge:
        return discovery
    extensions = discovery.find_consistent_extensions(knowledge)
    graph = extensions.build_dag(extensions.first_order) if extensions.first_order else discovery.consistent_dag
    if violation := knowledge.find_violation(graph):
        raise InvalidParameterError(
            f"No DAG that {source_name} allows is consistent with the query's temporal order and the background "
            f"knowledge. In one of them, {violation}. {remedy}"
        )
    return replace(discovery, pdag=extensions.orient_invariant_edges(), dag=discovery.dag and graph)


def _describe_assumptions(pairs: Sequence[Edge]) -> str:
    treatments, outcomes = (dict.fromkeys(pair[side] for pair in pairs) for side in (0, 1))
    verb = "comes" if len(treatments) == 1 else "come"
    is_ordered = pairs and len(pairs) == len(treatments) * len(outcomes)
    order = f", and that {format_list(treatments)} {verb} before {format_list(outcomes)}" if is_ordered else ""
    return f"The graph is learned from the data. The answer assumes no hidden common cause{order}."
