"""`backend="pgmpy"` in `ask`, `decide` and `Defendotron`."""

import pickle
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from causal.exceptions import InvalidParameterError, NotIdentifiableError, ResourceLimitError
from causal.graphs.admg import Graph
from defendotron import Defendotron, ask, decide, gather, simulate
from tests.brute_force import probability, random_network

AUDIENCE = {"decision": "Ad", "utility": "Click: no=0, yes=10"}


@pytest.fixture(scope="module")
def confounded_log():
    """A log in which the continuous Z confounds X and Y, and X has no effect."""
    rng = np.random.default_rng(0)
    z = rng.normal(size=2000)
    return pd.DataFrame({"Z": z, "X": (z + rng.normal(size=2000) > 0).astype(int), "Y": z + rng.normal(size=2000)})


def test_ask_pgmpy_do_query_with_evidence_matches_enumeration():
    network = random_network(3)
    result = ask(network, "P(F=1 | do(B=1, D=0), E=1)", backend="pgmpy")
    assert (result.value, result.backend) == (
        approx(probability(network, {"F": 1}, {"E": 1}, {"B": 1, "D": 0})),
        "pgmpy",
    )


@pytest.mark.parametrize(
    ("source", "query", "options", "message"),
    [
        ("sevh", "P(H[V=0]=0 | V=1)", {}, "counterfactual"),
        ("sevh", "P(H)", {"method": "gibbs"}, 'method="gibbs"'),
        ("sevh", "P(H | do(V=1))", {"hidden": "S"}, "hidden variables"),
        ("sevh", "P(H | V=7)", {}, "7"),
        ("adbot", "P(S | do(Ad1=1))", {"randomized": True}, "AIPW"),
    ],
)
def test_ask_pgmpy_unsupported_request_raises(source, query, options, message):
    with pytest.raises(InvalidParameterError, match=message):
        ask(source, query, backend="pgmpy", **options)


def test_ask_pgmpy_structural_model_must_be_discrete(tmp_path):
    (path := tmp_path / "model.scm").write_text("U ~ Bernoulli(0.3)\nX = U\nY = 2*X\n")
    assert ask(path, "E[Y]", backend="pgmpy").value == approx(0.6)
    path.write_text("U ~ Normal(0, 1)\nY = 2*U\n")
    with pytest.raises(InvalidParameterError, match="continuous structural model"):
        ask(path, "E[Y]", backend="pgmpy")


def test_pgmpy_backend_binned_confounder_requires_network_estimator(confounded_log):
    options = {"graph": "Z -> X -> Y; Z -> Y", "backend": "pgmpy"}
    for query in ("E[Y | do(X=1)]", "E[Y | Z=0.3]"):
        with pytest.raises(NotIdentifiableError, match='estimator="network"'):
            ask(confounded_log, query, **options)
    with pytest.raises(NotIdentifiableError, match='estimator="network"'):
        decide(confounded_log, decision="X", utility="Y", **options)
    options["estimator"] = "network"
    expected = ask(confounded_log, "E[Y | do(X=1)]", **options | {"backend": "native"}).value
    assert ask(confounded_log, "E[Y | do(X=1)]", **options).value == approx(expected)


def test_decide_pgmpy_sequential_problem_matches_native():
    options = {
        "decision": "Test, Drill",
        "utility": ["Payoff: loss=-70, nothing=0, gain=50, gusher=200", "Test: yes=-10, no=0"],
        "order": "Test < Result < Drill",
    }
    actual, expected = (decide("oil", **options, backend=backend) for backend in ("pgmpy", "native"))
    assert (actual.meu, actual.vpi, actual.policy) == (approx(expected.meu), approx(expected.vpi), expected.policy)


def test_decide_pgmpy_table_credits_bootstrap_to_native_code():
    result = decide(simulate("audience", rows=2000).frame, **AUDIENCE, backend="pgmpy", resamples=50)
    assert result.backend == "pgmpy" and result.interval[0] < 5 < result.interval[1]
    assert "The native code computed the CPT estimates and the bootstrap" in result.notes[-1]


def test_defendotron_pgmpy_backend_survives_pickling_and_queries_pgmpy():
    from pgmpy.inference import VariableElimination

    bot = pickle.loads(pickle.dumps(Defendotron("audience", *AUDIENCE.values(), backend="pgmpy")))
    with patch.object(VariableElimination, "query", autospec=True, side_effect=VariableElimination.query) as query:
        assert (bot.eu({"Ad": "A"}), bot.vpi("Age")) == approx((5, 2.5))
    assert query.call_count >= 3
    assert bot.predict(pd.DataFrame({"Age": ["old", "young"]}))["Ad"].tolist() == ["B", "A"]


def test_predict_pgmpy_too_many_distinct_records_raises():
    network = random_network(0, size=16, density=0)
    records = pd.DataFrame(np.random.default_rng(0).integers(2, size=(20_000, 16)), columns=list(network.variables))
    with pytest.raises(ResourceLimitError, match="distinct records"):
        Defendotron(network, "A", "B", backend="pgmpy").predict(records)


def test_decide_pgmpy_too_many_variables_raises():
    network = random_network(0, graph=Graph("; ".join(f"X{index}" for index in range(303))))
    with pytest.raises(ResourceLimitError, match="301 VPI"):
        decide(network, decision="X0", utility="X1", backend="pgmpy")


def test_gather_backend_option_raises():
    with pytest.raises(InvalidParameterError, match='no option "backend"'):
        gather("audience", **AUDIENCE, cost="Age=1", backend="pgmpy")
