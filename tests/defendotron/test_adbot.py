import runpy
import subprocess
import sys
from unittest.mock import patch

import pandas as pd
import pytest
from pytest import approx

from causal.exceptions import InvalidDataError, InvalidParameterError
from causal.graphs.admg import Graph
from defendotron import adbot, load
from defendotron.models.examples import EXAMPLES
from structure.parameters.pgmpy_estimation import fit_network_with_pgmpy

STAND_IN = EXAMPLES["adbot"].path
COURSE_GRAPH = "Ad1 -> G; P -> G; Ad1 -> S; F -> S; G -> S; A -> T; P -> T; A -> F; Ad2 -> F; A -> H; H -> I"


def test_stand_in_file_matches_generator_script():
    assert STAND_IN.read_text() == runpy.run_path(str(STAND_IN.with_name("make_adbot_stand_in.py")))["build_stand_in"]()


def test_adbot_stand_in_matches_published_values():
    result = adbot(backend="native")
    assert [answer.value for answer in result.answers] == approx([746.8, 797.0, 20.77, 0, 66.8], abs=0.3)
    assert [answer.action for answer in result.answers[:2]] == [{"Ad1": "1", "Ad2": "0"}, {"Ad1": "0", "Ad2": "0"}]
    assert (result.stand_in, result.rows, result.hill_climbing_agrees) == (True, 1_000_000, True)
    assert "stand-in calibrated to the published numbers" in str(result)
    assert adbot(STAND_IN, backend="native").stand_in


def test_adbot_other_table_changes_values():
    frame = pd.read_csv(STAND_IN)
    result = adbot(frame.assign(Ad1=1 - frame["Ad1"]), count="n", backend="native")
    assert (result.stand_in, result.answers[0].action) == (False, {"Ad1": "0", "Ad2": "0"})
    with pytest.raises(InvalidParameterError, match='"G"'):
        adbot(frame.drop(columns="G"), count="n")


def test_adbot_specified_graph_is_compared_with_hill_climbing():
    result = adbot(graph=COURSE_GRAPH.replace("H -> I", "I"))
    pgmpy, causal_learn = result.libraries.values()
    assert (result.hill_climbing_agrees, pgmpy.same_graph, causal_learn.same_skeleton) == (False, False, False)
    assert (pgmpy.extra_edges, causal_learn.extra_edges, pgmpy.missing_edges) == (("H -- I",), ("H -- I",), ())
    assert "differs from the specified graph" in str(result)


def test_adbot_pgmpy_backend_runs_search_estimator_and_elimination():
    from pgmpy.causal_discovery import HillClimbSearch
    from pgmpy.inference import VariableElimination
    from pgmpy.parameter_estimator import DiscreteMLE

    def spy_on(owner, name):
        return patch.object(owner, name, autospec=True, side_effect=getattr(owner, name))

    with (
        spy_on(HillClimbSearch, "fit") as search,
        spy_on(DiscreteMLE, "fit") as fit,
        spy_on(VariableElimination, "query") as query,
    ):
        result = adbot(backend="pgmpy")
    assert search.call_count == 20 and fit.called and query.call_count >= 5
    assert [answer.pgmpy for answer in result.answers] == approx([746.72, 796.82, 20.779, 0, 66.76], abs=0.03)
    assert result.libraries["pgmpy"].same_graph and result.libraries["causal-learn"].same_skeleton


def test_adbot_native_backend_imports_no_library():
    code = "import sys, defendotron as d; d.adbot(backend='native'); print({'pgmpy', 'causallearn'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_adbot_missing_values_are_a_note_unless_backend_is_pgmpy():
    frame = pd.read_csv(STAND_IN)
    frame = frame.assign(I=frame["I"].mask(frame.index % 50 == 0))
    result = adbot(frame, count="n", graph=COURSE_GRAPH)
    assert (result.answers[0].value, result.answers[0].pgmpy) == (approx(746.73, abs=0.01), None)
    assert result.libraries["pgmpy"].same_graph is None and "does not support missing values" in str(result)
    with pytest.raises(InvalidDataError, match="missing values"):
        adbot(frame, count="n", graph=COURSE_GRAPH, backend="pgmpy")


@pytest.mark.parametrize(("options", "message"), [({"backend": "r"}, "no backend"), ({"learn": "pc"}, 'learn="pc"')])
def test_adbot_unsupported_backend_options_raise(options, message):
    with pytest.raises(InvalidParameterError, match=message):
        adbot(**{"backend": "pgmpy"} | options)


@pytest.mark.parametrize(
    ("pseudo_count", "expected"),
    [(0, [[0.25, 0.75], [1, 0], [0, 1], [0, 0]]), (0.5, [[0.3, 0.7], [6 / 7, 1 / 7], [0.25, 0.75], [0.5, 0.5]])],
)
def test_fit_network_with_pgmpy_uses_weights_and_keeps_empty_rows(pseudo_count, expected):
    frame = pd.DataFrame({"B": [0, 0, 1, 0], "A": [0, 0, 0, 1], "Y": [0, 1, 0, 1], "n": [1, 3, 2.5, 1]})
    network = fit_network_with_pgmpy(load(frame, count="n").source.counts, Graph("A -> Y; B -> Y"), pseudo_count)
    assert network.cpts["Y"].align_axes("ABY").reshape(4, 2).tolist() == list(map(approx, expected))


def test_adbot_real_sample_matches_reference_values(reference):
    result = adbot(reference / "course" / "adbot-sample-10k.csv")
    assert [answer.value for answer in result.answers] == approx([754.19, 807.78, 24.21, 0, 70.19], abs=0.005)
    assert [answer.pgmpy for answer in result.answers] == approx([754.19, 807.78, 24.21, 0, 70.19], abs=0.005)
