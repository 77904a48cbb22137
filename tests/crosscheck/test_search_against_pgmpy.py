"""The scores, hill climbing and the CPDAG, compared with unmodified pgmpy."""

import numpy as np
import pandas as pd
import pytest
from pgmpy.base import DAG
from pgmpy.causal_discovery import HillClimbSearch
from pgmpy.structure_score import AIC, BIC, AICGauss, BDeu, BICGauss
from pytest import approx

from causal.graphs.pdag import PDAG
from defendotron import load, simulate
from structure.discovery.background_knowledge import BackgroundKnowledge
from structure.discovery.hill_climbing import HillClimbState
from structure.discovery.registry import discover_structure
from structure.discovery.search_constraints import SearchConstraints
from structure.scores.base import indices_to_mask, mask_to_indices
from structure.scores.registry import create_score
from tests.brute_force import random_network

NAMES = "ABCDEF"


def sample_network_frame(seed):
    return simulate(random_network(seed), rows=3000, seed=seed).frame[list(NAMES)]


def to_pgmpy_dag(edges):
    dag = DAG(edges)
    dag.add_nodes_from(NAMES)
    return dag


@pytest.mark.parametrize(
    ("name", "reference"), [("bic", BIC), ("aic", AIC), ("bdeu", BDeu), ("bic", BICGauss), ("aic", AICGauss)]
)
def test_score_family_matches_pgmpy(name, reference):
    frame = sample_network_frame(0)
    if reference in (BICGauss, AICGauss):
        frame = frame.astype(float) * 3 + np.random.default_rng(0).normal(size=frame.shape)
        frame = pd.DataFrame(frame.to_numpy(), columns=[name * 2 for name in NAMES])
    counts, pgmpy_score = load(frame).source.counts, reference(frame)
    score = create_score(counts, name)
    scale = [len(frame) * np.log(frame[name].std(ddof=0)) if score.scale_offset else 0 for name in score.names]
    for child, parents in [(0, ()), (5, (1,)), (2, (0, 4))]:
        expected = pgmpy_score.local_score(score.names[child], tuple(score.names[index] for index in (*parents, 3)))
        assert create_score(counts, name).score_family(child, indices_to_mask([*parents, 3])) - scale[child] == approx(
            expected, abs=1e-3
        )
        assert score.score_additions(child, indices_to_mask(parents))[3] - scale[child] == approx(expected, abs=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_find_best_move_matches_pgmpy_at_every_step(seed):
    """pgmpy breaks ties by the hash seed, so whole searches can diverge, and single steps are compared instead."""
    frame = sample_network_frame(seed)
    counts, pgmpy_score = load(frame).source.counts, BIC(frame)
    score = create_score(counts)
    state, reference = HillClimbState(score, SearchConstraints(score, BackgroundKnowledge())), HillClimbSearch()
    reference.variables_ = list(NAMES)
    while True:
        edges = [
            (NAMES[index], NAMES[child]) for child, mask in enumerate(state.parents) for index in mask_to_indices(mask)
        ]
        legal = dict(reference._legal_operations_dag(to_pgmpy_dag(edges), pgmpy_score, [], np.inf, [], []))
        if not (move := state.find_best_move()):
            break
        assert legal[move.kind, (NAMES[move.parent], NAMES[move.child])] == approx(max(legal.values()), abs=1e-5)
        assert move.gain == approx(max(legal.values()), abs=1e-5)
        state.apply_move(move)
    assert max(legal.values()) < 1e-5
    result = discover_structure(counts, "hc")
    assert set(result.dag.directed_edges) == set(edges)
    assert result.bic == approx(pgmpy_score.score(to_pgmpy_dag(edges)))


def test_run_exact_search_scores_at_least_pgmpy():
    frame = sample_network_frame(1)
    reference = HillClimbSearch("bic-d", return_type="dag", show_progress=False).fit(frame).causal_graph_
    result = discover_structure(load(frame).source.counts, "exact")
    assert result.bic == approx(BIC(frame).score(to_pgmpy_dag(result.dag.directed_edges)))
    assert result.bic >= BIC(frame).score(reference) - 1e-6


def test_discover_structure_integer_columns_and_formula_names_keep_score():
    frame = sample_network_frame(2)
    renamed = frame.astype(int).rename(columns={"A": "A+1/0", "B": "B class"})
    assert discover_structure(load(renamed).source.counts, "hc").bic == approx(
        discover_structure(load(frame).source.counts, "hc").bic
    )


@pytest.mark.parametrize("seed", range(10))
def test_pdag_from_dag_matches_pgmpy(seed):
    graph = random_network(seed).graph
    assert set(PDAG.from_dag(graph).directed_edges) == set(to_pgmpy_dag(graph.directed_edges).to_pdag().directed_edges)
