"""Seeded random Bayesian networks with latent variables, their brute-force effects, and a formula evaluator."""

import os
import re
from functools import reduce
from itertools import combinations, pairwise

import numpy as np
import pandas as pd

from causal.bounds.semi_markovian_model import SemiMarkovianModel
from causal.factors.factor import Factor
from causal.factors.variable import Variable
from causal.graphs.admg import Graph

GRAPH_COUNT = int(os.environ.get("DEFENDOTRON_GRAPHS", 120))
"""The number of random graphs per property test. The full run has DEFENDOTRON_GRAPHS=2000."""


def generate_graph(rng, max_node_count=7):
    """Return a DAG with up to four latent nodes, whose observed nodes are named in random order."""
    names = list(rng.permutation(list("ABCDEFGHIJ"[: rng.integers(3, max_node_count + 1)])))
    density = rng.uniform(0.25, 0.6)
    edges = [(a, b) for index, a in enumerate(names) for b in names[index + 1 :] if rng.random() < density]
    edges += [pair for pair in pairwise(names) if rng.random() < 0.4]
    latents = [f"U{index}" for index in range(rng.integers(1, 5))]
    for name in latents:
        children = sorted(rng.choice(len(names), 2 + (rng.random() < 0.15), replace=False))
        edges += [(name, names[index]) for index in children]
        edges += [(names[rng.integers(children[0])], name)] if children[0] and rng.random() < 0.1 else []
    return Graph(nodes=map(str, names), directed_edges=[(str(a), str(b)) for a, b in edges], latent=latents)


def generate_query(rng, graph):
    """Return outcomes, treatments and conditions. The first treatment precedes the first outcome."""
    order = [name for name in graph.topological_order if name not in graph.latent]
    treatment, outcome = (order[index] for index in sorted(rng.choice(len(order), 2, replace=False)))
    groups = [outcome], [treatment], []
    for name in order:
        if name not in (treatment, outcome) and (role := rng.choice(4, p=[0.08, 0.12, 0.15, 0.65])) < 3:
            groups[role].append(name)
    return groups


def add_explicit_latents(graph):
    """Return `graph` with a latent node for each bidirected edge."""
    confounders = {f"U{a}{b}": (a, b) for a, b in graph.bidirected_edges}
    edges = [
        *graph.directed_edges,
        *((name, endpoint) for name, endpoints in confounders.items() for endpoint in endpoints),
    ]
    return Graph(nodes=graph.nodes, directed_edges=edges, latent=[*graph.latent, *confounders])


def iter_subsets(names):
    return (frozenset(subset) for size in range(len(names) + 1) for subset in combinations(sorted(names), size))


class LatentNetwork:
    """Random CPTs for a graph. Each array has an axis for every node, of length 1 where it is constant."""

    def __init__(self, graph, rng, sizes=None, zero_fraction=0.0, latent_state_count=2):
        self.graph = add_explicit_latents(Graph(graph) if isinstance(graph, str) else graph)
        self.names = list(self.graph.nodes)
        self.sizes = {name: latent_state_count if name in self.graph.latent else 2 for name in self.names} | (
            sizes or {}
        )
        self.cpts = {}
        for index, name in enumerate(self.names):
            family = (*self.graph.parents(name), name)
            cpt = rng.gamma(0.6, size=[self.sizes[member] if member in family else 1 for member in self.names]) + 0.01
            cpt *= (rng.random(cpt.shape) >= zero_fraction) | (cpt == cpt.max(axis=index, keepdims=True))
            self.cpts[name] = cpt / cpt.sum(axis=index, keepdims=True)

    def sum_out(self, array, names):
        return array.sum(axis=tuple(map(self.names.index, names)), keepdims=True)

    def compute_effect(self, outcomes, treatments=(), conditions=()):
        """Return P(outcomes | do(treatments), conditions) by the truncated factorization, or NaN where undefined."""
        joint = reduce(np.multiply, [cpt for name, cpt in self.cpts.items() if name not in treatments])
        joint = joint * np.ones([self.sizes[name] for name in self.names])
        joint = self.sum_out(joint, set(self.names) - {*outcomes, *treatments, *conditions})
        with np.errstate(invalid="ignore"):
            return joint / self.sum_out(joint, outcomes)

    def select_axes(self, array, names):
        order = list(map(self.names.index, names))
        return np.moveaxis(array, order, range(len(order))).reshape([self.sizes[name] for name in names])

    def compute_marginal(self, names):
        assert self.graph.latent.isdisjoint(names)
        return Factor(tuple(names), self.select_axes(self.compute_effect(names), names))

    def build_model(self):
        variables = {name: Variable(name, tuple(map(str, range(self.sizes[name])))) for name in self.graph.observed}
        return SemiMarkovianModel(self.graph.project_latents(), variables, self.compute_marginal)

    def build_frame(self, row_count=1e12, rng=None):
        """Return the observed states with a count `n`: the rounded expectation, or a sample if there is `rng`."""
        names = list(self.graph.observed)
        probabilities = self.compute_marginal(names).values
        counts = (
            rng.multinomial(row_count, probabilities.ravel())
            if rng
            else np.round(probabilities.ravel() * row_count).astype(int)
        )
        return pd.DataFrame(list(np.ndindex(probabilities.shape)), columns=names).assign(n=counts).query("n > 0")

    def evaluate_formula(self, text):
        """Return the value of a formula that `identify` prints, for every state of its free variables."""
        main_formula, _, definitions = text.partition(", where ")
        abbreviations = dict(re.findall(r"(Q\d+)\([^)]*\) = ([^;]*)", definitions))

        def parse_names(text):
            return re.findall(r"\w+", text)

        def evaluate_tokens(tokens):
            value = np.ones([1] * len(self.names))
            while tokens and tokens[0] != "]":
                token = tokens.pop(0)
                if token.startswith("Σ"):
                    return value * self.sum_out(evaluate_tokens(tokens), parse_names(token[2:]))
                if token.startswith("P("):
                    outcomes, _, conditions = token[2:].partition("|")
                    value = value * self.compute_effect(parse_names(outcomes), conditions=parse_names(conditions))
                elif token.startswith("Q"):
                    value = value * evaluate_tokens(tokenize_formula(abbreviations[token.partition("(")[0]]))
                else:
                    inner = evaluate_tokens(tokens)
                    tokens.pop(0)
                    value = value / inner if token == "/ [" else value * inner
            return value

        def tokenize_formula(text):
            return re.findall(r"Σ_\{[^}]*\}|(?:P|Q\d+)\([^)]*\)|/ \[|\[|\]", text)

        return evaluate_tokens(tokenize_formula(main_formula))
