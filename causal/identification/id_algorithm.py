"""The ID and IDC algorithms of Shpitser and Pearl (2006), which are complete for interventional queries.

An effect factorizes over c-components, the sets of variables that are connected by bidirected edges. The observed
distribution identifies the c-factor of each of its own c-components, and the effect requires those of the smaller
c-components that remain after the treatments are removed. Two operations reduce a c-component: marginalizing the
non-ancestors of the target, and splitting the remainder into c-components. If neither applies, there is a hedge.

Line numbers refer to ID. Lines 2, 5, 6 and 7 recur on one c-component, and are the loop in `reduce_c_component`.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from causal.graphs.admg import Graph
from causal.graphs.d_separation import find_ancestors_within, find_c_components, include_parents, is_d_separated
from causal.identification.expressions import Formula, Invariant, Probability, find_free_variables
from causal.identification.simplification import build_product, build_ratio, build_sum, find_connected_terms

NodeSet = frozenset[str]
ChainFactorization = dict[str, Formula]
"""A distribution, as the conditional of each variable given its predecessors in topological order."""


class IdentificationQuery(NamedTuple):
    """P(outcomes | do(treatments), conditions), on an ADMG without explicit latent nodes."""

    graph: Graph
    outcomes: NodeSet
    treatments: NodeSet = frozenset()
    conditions: NodeSet = frozenset()


def exchange_conditions(query: IdentificationQuery) -> IdentificationQuery:
    """Return `query` with every condition that rule 2 permits turned into a treatment (IDC line 1)."""
    graph, outcomes, treatments, conditions = query
    for name in sorted(conditions):
        mutilated = graph.without_arrows_into(treatments).remove_outgoing_edges(name)
        if is_d_separated(mutilated, outcomes, name, treatments | conditions - {name}):
            treatments, conditions = treatments | {name}, conditions - {name}
    return IdentificationQuery(graph, outcomes, treatments, conditions)


class ReductionStage(NamedTuple):
    """One iteration: the `ancestors` of the target (line 2), and their `c_component` that contains it."""

    ancestors: NodeSet
    c_component: NodeSet


def reduce_c_component(graph: Graph, target: NodeSet) -> list[ReductionStage]:
    """Return the decreasing c-components that contain `target`. The last is `target` if it is identifiable."""
    stages: list[ReductionStage] = []
    subgraph_nodes = frozenset(graph.nodes)
    while True:
        ancestors = find_ancestors_within(graph, target, subgraph_nodes)
        if ancestors == subgraph_nodes and stages:  # Line 5: a hedge.
            return stages
        subgraph_nodes = frozenset().union(
            *[component for component in find_c_components(graph, ancestors) if not component.isdisjoint(target)]
        )
        stages.append(ReductionStage(ancestors, subgraph_nodes))
        if subgraph_nodes == target:  # Line 6. Otherwise line 7: recur on the c-component.
            return stages


@dataclass(frozen=True, eq=False)
class CFactor:
    """The c-factor P(target | do(parents of target)), and its reduction from the observed distribution."""

    graph: Graph
    target: NodeSet

    @cached_property
    def stages(self) -> list[ReductionStage]:
        return reduce_c_component(self.graph, self.target)

    @property
    def identified_component(self) -> NodeSet:
        """The smallest c-component that contains `target` and has an identified c-factor."""
        return self.stages[-1].c_component

    @property
    def is_identified(self) -> bool:
        return self.identified_component == self.target

    @cached_property
    def formulas(self) -> list[Formula]:
        """The c-factor of each stage's c-component."""
        first, *later_stages = self.stages
        chains = [factorize_observed(self.graph, first.c_component, first.ancestors)]
        for stage in later_stages:
            chains.append(_factorize_marginal(self.graph, chains[-1], stage))
        return [build_product(chain.from_iterable(reversed(conditionals.values()))) for conditionals in chains]

    def build_formula(self, scope: NodeSet) -> Formula:
        """Return the c-factor of `identified_component`, marked as invariant in the variables outside `scope`."""
        arbitrary = find_free_variables(self.formulas[-1]) - scope
        return (Invariant(arbitrary, self.identified_component, self.formulas[-1]),) if arbitrary else self.formulas[-1]


def factorize_observed(graph: Graph, nodes: NodeSet, ancestors: NodeSet) -> ChainFactorization:
    """Return P(v | its predecessors in `ancestors`) for each of `nodes`, conditioned only on its Markov pillow."""
    component_of: dict[str, NodeSet] = {}
    conditionals: ChainFactorization = {}
    for node in graph.topological_order:
        if node in ancestors and (node in nodes or graph.spouses(node)):
            c_component = frozenset([node]).union(*[component_of.get(spouse, ()) for spouse in graph.spouses(node)])
            component_of.update(dict.fromkeys(c_component, c_component))
            if node in nodes:
                conditionals[node] = (Probability(frozenset([node]), include_parents(graph, c_component) - {node}),)
    return conditionals


def _factorize_marginal(graph: Graph, joint: ChainFactorization, stage: ReductionStage) -> ChainFactorization:
    """Return the conditionals of `stage.c_component` in the marginal of `joint` over `stage.ancestors`."""
    order, marginalized = list(joint), set(joint) - stage.ancestors

    def select_factors(nodes: Iterable[str]) -> ChainFactorization:
        """Return the conditionals of `nodes`, without those of barren nodes, which sum to 1."""
        retained: ChainFactorization = {}
        referenced: set[str] = set()
        for node in reversed(list(nodes)):
            if node not in marginalized or node in referenced:
                retained[node] = joint[node]
                referenced |= find_free_variables(joint[node])
        return retained

    def sum_factors(factors: ChainFactorization, summed_variables: NodeSet) -> Formula:
        _, body = find_connected_terms(
            summed_variables.intersection(factors), marginalized, chain.from_iterable(factors.values())
        )
        return build_sum(graph, summed_variables.intersection(factors), body)

    conditionals: ChainFactorization = {}
    for index, node in enumerate(order):
        if node in stage.c_component:
            factors = select_factors(order[: index + 1])
            summed_variables, _ = find_connected_terms(
                find_free_variables(joint[node]) & marginalized, marginalized, chain.from_iterable(factors.values())
            )
            constant_terms = tuple([term for term in joint[node] if summed_variables.isdisjoint(term.free_variables)])
            conditionals[node] = build_ratio(
                constant_terms + sum_factors(factors, summed_variables),
                sum_factors(select_factors(order[:index]), summed_variables),
            )
    return conditionals


@dataclass(frozen=True, eq=False)
class Factorization:
    """P(outcomes | do(treatments)) as a sum of products of c-factors.

    >>> from causal.identification.printing import format_formula
    >>> front_door = Factorization(Graph("X -> M -> Y; X <-> Y"), frozenset("Y"), frozenset("X"))
    >>> format_formula(front_door.formula, reserved_names="X")
    "Σ_{M} P(M | X) Σ_{X'} P(Y | M, X') P(X')"
    """

    graph: Graph
    outcomes: NodeSet
    treatments: NodeSet

    @cached_property
    def ancestral_set(self) -> NodeSet:
        """The outcomes and their ancestors in the graph without the treatments (lines 2 and 3)."""
        return find_ancestors_within(self.graph, self.outcomes, frozenset(self.graph.nodes) - self.treatments)

    @cached_property
    def c_factors(self) -> list[CFactor]:
        """One c-factor per c-component, in reverse topological order (line 4, or line 1 without treatments)."""
        return [
            CFactor(self.graph, c_component)
            for c_component in reversed(find_c_components(self.graph, self.ancestral_set))
        ]

    def iter_unidentified(self) -> Iterator[CFactor]:
        """Yield the unidentified c-factors. That of a c-component of the full graph is always identified."""
        for c_factor in self.c_factors:
            is_maximal = all(c_factor.target.issuperset(self.graph.spouses(node)) for node in c_factor.target)
            if not is_maximal and not c_factor.is_identified:
                yield c_factor

    @cached_property
    def identified_terms(self) -> Formula:
        """The product of the identified c-factors."""
        scope = self.ancestral_set | self.treatments
        return tuple(
            [term for c_factor in self.c_factors if c_factor.is_identified for term in c_factor.build_formula(scope)]
        )

    @cached_property
    def formula(self) -> Formula:
        """The estimand, if every c-factor is identified."""
        return build_sum(self.graph, self.ancestral_set - self.outcomes, self.identified_terms)


def factorize_query(query: IdentificationQuery) -> Factorization:
    """Return the factorization of the joint effect on the outcomes and the remaining conditions (IDC line 2)."""
    graph, outcomes, treatments, conditions = exchange_conditions(query)
    return Factorization(graph, outcomes | conditions, treatments)


def build_conditional_formula(joint: Factorization, conditions: NodeSet) -> Formula:
    """Return the estimand of `joint` divided by that of its marginal over `conditions`."""
    return build_ratio(joint.formula, Factorization(joint.graph, conditions & joint.outcomes, joint.treatments).formula)


def is_identifiable(query: IdentificationQuery) -> bool:
    """Return whether the observed distribution determines `query`.

    >>> is_identifiable(IdentificationQuery(Graph("X -> Y; X <-> Y"), frozenset("Y"), frozenset("X")))
    False
    """
    return not any(factorize_query(query).iter_unidentified())
