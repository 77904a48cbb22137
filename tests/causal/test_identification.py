"""Formulas, hedges and bounds on random graphs with hidden variables, against brute force."""

import re
from itertools import pairwise

import networkx as nx
import numpy as np
import pytest
from pytest import approx

from causal.bounds.bounded_posterior import BoundedPosterior
from causal.exceptions import InvalidParameterError, ZeroProbabilityEvidenceError
from causal.factors.factor import Factor
from causal.graphs.admg import Graph
from causal.identification.do_calculus import format_probability
from causal.identification.id_algorithm import IdentificationQuery, exchange_conditions
from defendotron import identify, rule_1, rule_2, rule_3
from tests.latent_networks import GRAPH_COUNT, LatentNetwork, generate_graph, generate_query

NAPKIN = "W -> Z -> X -> Y; W <-> X; W <-> Y"


def iter_cases(offset=0, **network_options):
    for seed in range(offset, offset + GRAPH_COUNT):
        rng = np.random.default_rng(seed)
        graph = generate_graph(rng)
        sizes = {name: 2 + int(rng.random() < 0.2) for name in graph.observed}
        yield rng, LatentNetwork(graph, rng, sizes, **network_options), *generate_query(rng, graph)


def check_hedge(hedge, graph, outcomes, treatments):
    """Check definition 6 of Shpitser and Pearl: C-forests with equal roots, only the larger with a treatment."""
    assert set(hedge.arrows) <= set(graph.directed_edges) and set(hedge.confounded) <= set(graph.bidirected_edges)
    for nodes in map(set, (hedge.forest, hedge.subforest)):
        bidirected, directed = nx.Graph(hedge.confounded), nx.DiGraph(hedge.arrows)
        bidirected.add_nodes_from(nodes)
        directed.add_nodes_from(nodes)
        children = dict(directed.subgraph(nodes).out_degree)
        assert nx.is_connected(bidirected.subgraph(nodes))
        assert max(children.values()) <= 1
        assert {node for node in nodes if not children[node]} == set(hedge.roots)
    assert set(hedge.subforest) < set(hedge.forest)
    assert treatments & set(hedge.forest) and not treatments & set(hedge.subforest)
    mutilated = nx.DiGraph([(a, b) for a, b in graph.directed_edges if b not in treatments])
    mutilated.add_nodes_from(graph.nodes)
    assert set(hedge.roots) <= outcomes.union(*(nx.ancestors(mutilated, name) for name in outcomes))


def test_identify_random_graph_returns_correct_formula_or_valid_hedge():
    methods = set()
    for _, network, outcomes, treatments, conditions in iter_cases():
        result = identify(network.graph, format_probability(outcomes, treatments, conditions))
        methods.add(result.method)
        if result.identifiable:
            assert (
                np.abs(
                    network.evaluate_formula(result.formula) - network.compute_effect(outcomes, treatments, conditions)
                ).max()
                < 1e-9
            )
            continue
        query = exchange_conditions(
            IdentificationQuery(network.graph.project_latents(), *map(frozenset, (outcomes, treatments, conditions)))
        )
        check_hedge(result.hedge, query.graph, query.outcomes | query.conditions, query.treatments)
        for names in result.measure:
            observed_graph = network.graph.replace(latent=network.graph.latent.difference(names))
            assert identify(observed_graph, result.question).identifiable
    assert {None, "rule 2", "rule 3", "the ID algorithm", "the IDC algorithm"} <= methods


def test_identify_nested_ratio_matches_true_effect():
    """Small random graphs seldom need line 7 twice. These are long chains with many hidden causes."""
    nested_count = 0
    for seed in range(GRAPH_COUNT * 4):
        rng = np.random.default_rng(seed)
        names = list("ABCDEFG")
        long_edges = [(names[index], names[rng.integers(index + 2, 7)]) for index in rng.integers(0, 5, size=5)]
        graph = Graph(directed_edges=[*pairwise(names), *long_edges[:1]], bidirected_edges=long_edges[1:])
        treatment = names[rng.integers(1, 6)]
        result = identify(graph, format_probability("G", treatment))
        if result.identifiable and "/" in result.formula:
            nested_count += 1
            network = LatentNetwork(graph, rng)
            expected = network.compute_effect("G", treatment)
            assert np.abs(network.evaluate_formula(result.formula) - expected).max() < 1e-9
            assert network.build_model().compute_posterior("G", actions=treatment).lower == approx(
                network.select_axes(expected, [treatment, "G"])
            )
    assert nested_count


@pytest.mark.parametrize("zero_fraction", [0.0, 0.4])
def test_compute_posterior_random_graph_contains_true_effect(zero_fraction):
    kinds, contrast_count = set(), 0
    for rng, network, outcomes, treatments, conditions in iter_cases(10_000, zero_fraction=zero_fraction):
        evidence = {name: int(rng.integers(network.sizes[name])) for name in conditions}
        expected = network.select_axes(
            network.compute_effect(outcomes, treatments, conditions), conditions + treatments + outcomes
        )[tuple(evidence.values())]
        try:
            posterior = network.build_model().compute_posterior(outcomes, evidence, actions=treatments)
        except ZeroProbabilityEvidenceError as error:
            assert np.isnan(expected).all() and "impossible" in str(error)
            continue
        kinds.update(re.findall("natural|never show", " ".join(posterior.diagnostics)))
        if isinstance(posterior, BoundedPosterior) and posterior.linear:
            kinds.add("sharp" if posterior.is_sharp else "outer")
        values = Factor(tuple(outcomes), rng.normal(size=expected.shape[len(treatments) :]))
        mean = (expected * values.values).sum(axis=tuple(range(len(treatments), expected.ndim)))
        for value, (lower, upper) in (
            (expected, posterior.compute_distribution(outcomes)),
            (mean, posterior.compute_expectation(values)),
        ):
            assert (np.isnan(value) | ((lower - 1e-7 <= value) & (value <= upper + 1e-7))).all()
        if not zero_fraction:
            assert (posterior.upper is None) == identify(
                network.graph, format_probability(outcomes, treatments, conditions)
            ).identifiable
        if not np.isnan(expected_effect := mean.flat[-1] - mean.flat[0]):
            contrast_count += 1
            treated = {name: network.sizes[name] - 1 for name in treatments}
            interval, _ = network.build_model().compute_contrast(
                values, treated, dict.fromkeys(treatments, 0), evidence
            )
            assert interval.lower - 1e-7 <= expected_effect <= interval.upper + 1e-7
    assert {"sharp", "outer", "never show" if zero_fraction else "natural"} <= kinds
    assert contrast_count > GRAPH_COUNT / 2


def test_compute_posterior_without_intervention_is_exact():
    for _, network, outcomes, treatments, conditions in iter_cases(20_000):
        posterior = network.build_model().compute_posterior(outcomes, dict.fromkeys(treatments + conditions, 1))
        expected = network.select_axes(
            network.compute_effect(outcomes, conditions=treatments + conditions), treatments + conditions + outcomes
        )
        assert posterior.upper is None
        assert posterior.compute_distribution(outcomes).lower == approx(expected[(1,) * len(treatments + conditions)])


def test_rules_apply_iff_equation_holds():
    for rng, network, _, _, _ in iter_cases(30_000):
        roles = rng.permutation([0, 1, *rng.integers(1, 6, size=len(network.graph.observed) - 2)])
        y, z, x, w = (
            [name for name, name_role in zip(network.graph.observed, roles, strict=True) if name_role == role]
            for role in range(4)
        )
        sides = {
            rule_1: (network.compute_effect(y, x, z + w), network.compute_effect(y, x, w)),
            rule_2: (network.compute_effect(y, x + z, w), network.compute_effect(y, x, z + w)),
            rule_3: (network.compute_effect(y, x + z, w), network.compute_effect(y, x, w)),
        }
        for rule, (before, after) in sides.items():
            assert rule(network.graph, y, z, do=x, given=w).applies == (np.abs(before - after).max() < 1e-12)


def test_rule_2_reports_mutilated_graph_and_active_path():
    result = rule_2("X -> M -> Y; X <-> Y", "Y", "M", do="X")
    assert (result.graph, result.separation) == (Graph("X -> M; Y"), "Y ⊥ M | X")
    inapplicable = rule_2("X -> M -> Y; X <-> Y", "Y", "M")
    assert not inapplicable and inapplicable.to_dict()["open_path"] == "Y <-> X -> M"
    with pytest.raises(InvalidParameterError, match="Y is in two"):
        rule_1("X -> Y", "Y", "X", given="Y")


def test_identify_napkin_is_invariant_in_z():
    """y0 gets this formula wrong, and DoWhy's ID takes the hidden variables as observed."""
    network, result = LatentNetwork(NAPKIN, np.random.default_rng(1), {"Z": 3}), identify(NAPKIN, "P(Y | do(X))")
    assert result.free == ("Z",)
    assert np.abs(network.evaluate_formula(result.formula) - network.compute_effect("Y", "X")).max() < 1e-12


def test_identify_nested_napkins_abbreviates_shared_terms():
    def build_graph(depth):
        directed = [*pairwise([*(f"{name}{index}" for index in range(depth) for name in "WZ"), "X", "Y"])]
        bidirected = [(f"W{index}", f"Z{index + 1}") for index in range(depth - 1)]
        return Graph(
            directed_edges=directed,
            bidirected_edges=bidirected + [(f"W{index}", endpoint) for index in range(depth) for endpoint in "XY"],
        )

    network = LatentNetwork(build_graph(2), np.random.default_rng(0))
    assert (
        np.abs(
            network.evaluate_formula(identify(build_graph(2), "P(Y | do(X))").formula)
            - network.compute_effect("Y", "X")
        ).max()
        < 1e-9
    )
    assert len(identify(build_graph(12), "P(Y | do(X))").formula) < 100_000
