from itertools import combinations

import networkx as nx
import numpy as np
import pytest

from causal.exceptions import InvalidDataError, InvalidParameterError
from defendotron import Graph, adjust, effect, identify, separate

EDGES = [("Z", "X"), ("Z", "Y"), ("X", "Y")]
TABLE = {"X": [0, 1, 0, 1], "Y": [0, 1, 1, 1]}


def is_regression_unbiased(weights, treatments, outcome, covariates):
    """Return whether least squares recovers the joint effect in the linear SCM with `weights[child, parent]`."""
    identity, mutilated = np.eye(len(weights)), weights.copy()
    mutilated[treatments] = 0
    mixing, regressors = np.linalg.inv(identity - weights), [*treatments, *covariates]
    covariance = mixing @ mixing.T
    slopes = np.linalg.solve(covariance[np.ix_(regressors, regressors)], covariance[regressors, outcome])
    return np.allclose(slopes[: len(treatments)], np.linalg.inv(identity - mutilated)[outcome, treatments], 0, 1e-9)


def test_adjust_marks_and_several_treatments_match_linear_scm():
    generator = np.random.default_rng(0)
    for _ in range(150):
        weights = np.tril(generator.uniform(0.5, 1.5, (8, 8)) * (generator.random((8, 8)) < 0.3), -1)
        outcome, *others = generator.permutation(8).tolist()
        treatments, selected, adjusted, latent = (
            [others.pop() for _ in range(generator.integers(minimum, minimum + 2))] for minimum in (1, 0, 0, 0)
        )
        graph = Graph(
            np.argwhere(weights.T).tolist(),
            nodes=map(str, range(8)),
            selected=map(str, selected),
            adjusted=map(str, adjusted),
            latent=map(str, latent),
        )
        valid_sets = [
            frozenset(map(str, [*subset, *adjusted]))
            for size in range(len(others) + 1)
            for subset in combinations(others, size)
            if is_regression_unbiased(weights, treatments, outcome, [*subset, *adjusted, *selected])
        ]
        result = adjust(graph, treatments, outcome, check=others[:2])
        expected_sets = {nodes for nodes in valid_sets if not any(other < nodes for other in valid_sets)}
        assert set(map(frozenset, result.minimal_sets)) == expected_sets, graph
        assert result.valid == (frozenset(result.checked) in valid_sets)
        assert result.optimal_set is None or frozenset(result.optimal_set) in valid_sets
        digraph = nx.from_numpy_array(weights.T, create_using=nx.DiGraph)
        expected_separated = nx.is_d_separator(digraph, set(treatments), outcome, {*selected, *adjusted})
        assert separate(graph, treatments, outcome).separated == expected_separated


@pytest.mark.parametrize(("edge", "expected_note"), [("X -> S", "equals"), ("S <- W -> Y", "may differ")])
def test_adjust_selection_states_target_population(edge, expected_note):
    result = adjust(f"X -> Y; {edge}; S [selected]", "X", "Y")
    assert result.selected == ("S",)
    assert expected_note in result.notes[0]


@pytest.mark.parametrize("mark", ["selected", "adjusted"])
def test_read_graph_unsupported_mark_raises(mark):
    graph = f"X -> Y -> S; S [{mark}]"
    with pytest.raises(InvalidParameterError, match=f"S as {mark}"):
        identify(graph, "P(Y | do(X))")
    with pytest.raises(InvalidParameterError, match=f"S as {mark}"):
        effect(TABLE, treatment="X", outcome="Y", graph=graph)
    with pytest.raises(InvalidParameterError, match=f"marked as {mark}"):
        separate(graph, "X", "S")


@pytest.mark.parametrize("source", [EDGES, {"Z": ["X", "Y"], "X": ["Y"]}, nx.DiGraph(EDGES), nx.DiGraph(EDGES).edges])
def test_adjust_python_object_is_a_graph(source):
    assert adjust(source, "X", "Y").minimal_sets == (("Z",),)


def test_adjust_malformed_graph_file_is_not_read_as_table(tmp_path):
    (tmp_path / "graph.txt").write_text("# draft\nA -- B\nB -> C\n")
    with pytest.raises(InvalidDataError, match="no direction"):
        adjust(tmp_path / "graph.txt", "A", "B")


def test_effect_graph_variable_without_column_suggests_hidden():
    with pytest.raises(InvalidParameterError, match='hidden="Z"'):
        effect(TABLE, treatment="X", outcome="Y", graph=EDGES)


@pytest.mark.parametrize(("name", "treatment"), [("sachs.gml", "PKA"), ("sachs.2005.ground.truth.graph.txt", "pka")])
def test_separate_public_graph_file_is_read(reference, name, treatment):
    outcome = "pjnk" if name.endswith("gml") else "jnk"
    assert separate(reference / "formats" / name, treatment, outcome).open_paths[0] == f"{treatment} -> {outcome}"
