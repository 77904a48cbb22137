"""Step-by-step explanations of inference in a Bayesian network."""

from collections.abc import Collection, Iterable, Iterator
from functools import reduce

import numpy as np

from causal.factors.factor import Factor
from causal.factors.posterior import Posterior
from causal.factors.variable import decode_states
from causal.formatting import format_assignment, format_count, format_list, format_number
from causal.graphs.admg import Graph
from causal.inference.enumeration import Enumeration
from causal.inference.exact import evaluate_from_posterior
from defendotron.rendering.blocks import Block, PreformattedBlock, TableBlock

_MAX_DISPLAYED_ROWS = 16


def format_factorization(graph: Graph, names: Iterable[str] | None = None) -> str:
    """Return the product of the CPTs of `names`, by default all nodes, in topological order.

    >>> format_factorization(Graph("S -> V -> H; S -> E -> H"))
    'P(S) P(E | S) P(V | S) P(H | E, V)'
    """
    included = set(graph.nodes if names is None else names)
    return " ".join(_format_cpt(graph, name) for name in graph.topological_order if name in included) or "1"


def explain_truncated_factorization(
    graph: Graph, intervened: Collection[str], ancestral_set: Collection[str]
) -> Iterator[Block]:
    """Yield the factorization over `ancestral_set`, and the CPTs that the intervention and pruning removed."""
    if intervened:
        removed_cpts = format_list(_format_cpt(graph, name) for name in intervened)
        yield (
            f"Intervening on {format_list(intervened)} removes the incoming edges, and drops {removed_cpts}. "
            "The truncated factorization is:"
        )
    else:
        yield "The factorization is:"
    yield PreformattedBlock([format_factorization(graph, ancestral_set)])
    if pruned := [name for name in graph.topological_order if name not in ancestral_set and name not in intervened]:
        yield f"The CPTs of {format_list(pruned)} sum to 1 for this query and evidence, and are pruned."


def explain_enumeration(enumeration: Enumeration) -> Iterator[Block]:
    """Yield the four steps of inference by enumeration, with their numbers."""
    variables, query = enumeration.network.variables, enumeration.query
    targets = [name for name in query.query_variables if name not in query.assignment]
    summed_out = [name for name in enumeration.joint.variables if name not in targets]
    evidence = format_assignment(decode_states(variables, query.evidence)) or "none"
    yield (
        f"1. Label the variables. Query: {format_list(targets)}. Evidence: {evidence}. "
        f"Hidden: {format_list(summed_out)}."
    )
    yield "2. Numerator. Each joint probability is a product of CPT entries. Sum out the hidden variables."
    posterior = reduce(Posterior.condition_on, query.evidence_masks, enumeration.posterior)
    joint = Factor(posterior.variables, posterior.lower)
    axes = (*targets, *summed_out)
    yield from _tabulate_assignments(enumeration, Factor(axes, joint.align_axes(axes)))
    numerators = joint.marginalize_to(targets).values
    terms = {
        format_assignment(decode_states(variables, dict(zip(targets, cell, strict=True)))): numerators.item(cell)
        for cell in list(np.ndindex(numerators.shape))[:_MAX_DISPLAYED_ROWS]
    }
    yield PreformattedBlock([f"P({label or 'query'}, evidence) = {format_number(p)}" for label, p in terms.items()])
    total = float(numerators.sum())
    summands = [*map(format_number, terms.values()), *["..."] * (numerators.size > len(terms))]
    yield f"3. Denominator. P(evidence) = {' + '.join(summands)} = {format_number(total)}."
    values = evaluate_from_posterior(enumeration.posterior, query, variables).lower.ravel()[:_MAX_DISPLAYED_ROWS]
    weighting_note = "" if query.is_event else " Weight each numerator by the value of its state, and add them first."
    yield f"4. Divide.{weighting_note}"
    yield PreformattedBlock(
        [f"{format_number(value * total)} / {format_number(total)} = {format_number(value)}" for value in values]
    )


def _tabulate_assignments(enumeration: Enumeration, joint: Factor) -> Iterator[Block]:
    support = np.argwhere(joint.values > 0)
    rows = []
    for state_indices in support[:_MAX_DISPLAYED_ROWS].tolist():
        assignment = dict(zip(joint.variables, state_indices, strict=True))
        *entries, product = (format_number(float(f.reduce(assignment).values)) for f in (*enumeration.factors, joint))
        rows.append([*decode_states(enumeration.network.variables, assignment).values(), " × ".join(entries), product])
    yield TableBlock([*joint.variables, "CPT entries", "product"], rows, "l" * (len(joint.variables) + 1) + "r")
    if len(support) > len(rows):
        yield f"... and {format_count(len(support) - len(rows), 'more row')}."


def _format_cpt(graph: Graph, name: str) -> str:
    return f"P({name} | {', '.join(graph.parents(name))})" if graph.parents(name) else f"P({name})"
