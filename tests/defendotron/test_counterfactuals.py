import numpy as np
import pandas as pd
import pytest
from pytest import approx

from causal.counterfactuals import coupling_bounds
from causal.counterfactuals.fairness import bound_change_probability
from causal.exceptions import DefendotronError, ResourceLimitError
from causal.factors.factor import Factor
from causal.factors.variable import Variable
from causal.graphs.admg import Graph
from causal.networks.bayesian_network import BayesianNetwork
from defendotron import ask, load
from tests.brute_force import count_table, random_network
from tests.random_equations import generate_random_scm
from tests.response_types import build_observed_table, compute_sharp_bounds

# Each query, with its value and its evidence as functions of one unit's worlds.
QUESTIONS = {
    "P(Y[X=0]=0 | X=1, Y=1)": (
        lambda world: world(X=0)["Y"] == 0,
        lambda world: world()["X"] == 1 and world()["Y"] == 1,
    ),
    "P(Y[X=1]=1, Y[X=0]=0)": (lambda world: world(X=1)["Y"] == 1 and world(X=0)["Y"] == 0, lambda world: True),
    "E[Y[X=0] | Y>=1]": (lambda world: world(X=0)["Y"], lambda world: world()["Y"] >= 1),
    "P(Y[X=0]=1 | X=1, W=1)": (
        lambda world: world(X=0)["Y"] == 1,
        lambda world: world()["X"] == 1 and world()["W"] == 1,
    ),
    "P(Y[X=0]=1 | Z=1, Y=0)": (
        lambda world: world(X=0)["Y"] == 1,
        lambda world: world()["Z"] == 1 and world()["Y"] == 0,
    ),
    "P(Y[X=0]=1 | Y[X=1]=1)": (lambda world: world(X=0)["Y"] == 1, lambda world: world(X=1)["Y"] == 1),
    "P(X=1 | Y[X=0]=0, Y=1)": (
        lambda world: world()["X"] == 1,
        lambda world: world(X=0)["Y"] == 0 and world()["Y"] == 1,
    ),
    "P(Y[X=0]=0, Y[X=1]!=0 | W=0)": (
        lambda world: world(X=0)["Y"] == 0 != world(X=1)["Y"],
        lambda world: world()["W"] == 0,
    ),
}
DIRECT = Graph("Z -> X -> Y -> W; Z -> Y; Z -> W")


def get_endpoints(result):
    return result.bounds or (result.value, result.value)


def contains_value(result, expected, tolerance=1e-7):
    lower, upper = get_endpoints(result)
    return lower - tolerance <= expected <= upper + tolerance


def check_bounds_contain_true_values(model, equations):
    checked_count = 0
    for question, (value_function, evidence_predicate) in QUESTIONS.items():
        if (expected := equations.compute_expectation(value_function, evidence_predicate)) is not None:
            assert contains_value(ask(model, question), expected), question
            checked_count += 1
    assert checked_count >= len(QUESTIONS) - 2


def load_observed_table(equations, graph):
    return load(build_observed_table(equations), count="n", graph=graph)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    "graph",
    [
        "Z -> X -> Y -> W; Z -> Y; X -> W",
        "Z -> X -> W -> Y; X -> Y; Z -> Y",
        "X -> Z -> W -> Y; Z -> Y; X -> Y",
        "X -> Z -> Y; X -> W -> Y",
    ],
)
def test_ask_markovian_bounds_contain_true_value(graph, seed):
    equations = generate_random_scm(seed, max_states=2 + seed % 2, graph=Graph(graph))
    model = load(equations.build_network())
    check_bounds_contain_true_values(model, equations)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "graph",
    [
        "Z -> X -> Y -> W; X <-> Y",
        "X -> Z -> Y -> W; X <-> Y",
        "Z -> X -> Y; W -> Y; Z <-> W",
        "X -> W -> Y; X -> Y; W <-> Y; Z -> X",
        "Z -> W -> X -> Y; Z <-> X; Z <-> Y",
        "Z -> Y; X -> Y -> W; Z <-> Y; X <-> W",
    ],
)
def test_ask_confounded_bounds_contain_true_value(graph, seed):
    equations = generate_random_scm(seed, graph=Graph(graph))
    model = load_observed_table(equations, graph)
    check_bounds_contain_true_values(model, equations)


@pytest.mark.parametrize("seed", range(3))
def test_ask_direct_edge_gives_sharp_bounds(seed):
    equations = generate_random_scm(seed, graph=DIRECT)
    for question, (value_function, evidence_predicate) in QUESTIONS.items():
        result = ask(equations.build_network(), question)
        assert get_endpoints(result) == approx(
            compute_sharp_bounds(equations, ["Y"], value_function, evidence_predicate), abs=1e-6
        ), question
        assert result.sharp is (True if result.bounds else None)


def test_ask_three_states_and_worlds_gives_sharp_bounds():
    graph = Graph("X -> Y -> W; X -> W")
    equations = next(
        candidate
        for candidate_seed in range(99)
        if min((candidate := generate_random_scm(candidate_seed, 3, 3, graph=graph)).sizes.values()) == 3
    )
    three_world_queries = {
        "P(Y[X=0]=0, Y[X=1]>=1 | X=2, Y=2)": (
            lambda world: world(X=0)["Y"] == 0 < world(X=1)["Y"],
            lambda world: world()["X"] == 2 == world()["Y"],
        )
    }
    queries = {
        question: functions for question, functions in (QUESTIONS | three_world_queries).items() if "Z" not in question
    }
    assert len(queries) == 8
    for question, (value_function, evidence_predicate) in queries.items():
        expected = compute_sharp_bounds(equations, ["Y"], value_function, evidence_predicate)
        assert get_endpoints(ask(equations.build_network(), question)) == approx(expected, abs=1e-6), question


def test_ask_worlds_with_different_treatments_gives_sharp_bounds():
    equations = generate_random_scm(1, graph=Graph("Z -> X -> Y; Z -> Y; W -> Y"))
    expected = compute_sharp_bounds(
        equations, ["Y"], lambda world: world(X=0)["Y"] == 1 and world(W=0)["Y"] == 0, lambda world: True
    )
    assert get_endpoints(ask(equations.build_network(), "P(Y[X=0]=1, Y[W=0]=0)")) == approx(expected, abs=1e-6)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("graph", ["X -> Y; X <-> Y", "Z -> X -> Y; X <-> Y", "Z -> Y; X -> Y; X <-> Y"])
def test_ask_confounded_treatment_and_outcome_gives_sharp_bounds(graph, seed):
    equations = generate_random_scm(seed, graph=Graph(graph))
    model = load_observed_table(equations, graph)
    questions = [question for question in QUESTIONS if "W" not in question and ("Z" in graph or "Z" not in question)]
    assert len(questions) >= 5
    for question in questions:
        value_function, evidence_predicate = QUESTIONS[question]
        expected = compute_sharp_bounds(equations, ["X", "Y"], value_function, evidence_predicate)
        assert get_endpoints(ask(model, question)) == approx(expected, abs=1e-5), question


@pytest.mark.parametrize(
    "graph",
    [
        "Z -> X -> W -> Y; Z -> Y; X -> Y",
        "X -> Z -> Y; X <-> Y",
        "Z -> X -> Y; Z <-> Y",
        "Z -> W -> X -> Y; Z <-> X; Z <-> Y",
    ],
    ids=["backdoor", "front door", "backdoor with a hidden cause", "napkin"],
)
def test_ask_effect_on_treated_is_identified(graph):
    equations = generate_random_scm(3, max_states=2 if "W -> X" in graph else 3, graph=Graph(graph))
    expected = equations.compute_expectation(lambda world: world(X=0)["Y"], {"X": 1})
    assert ask(load_observed_table(equations, graph), "E[Y[X=0] | X=1]").value == approx(expected, abs=1e-6)


def test_ask_consistency_and_nondescendants_are_identified():
    assert ask("sevh", "P(H[V=1]=1 | V=1, H=1)").value == approx(1)
    assert ask("sevh", "P(E[V=0]=1 | V=1, H=1)").value == approx(ask("sevh", "P(E=1 | V=1, H=1)").value)
    assert ask("sevh", "P(H[V=1]=1)").value == approx(0.3 * 0.72 + 0.7 * 0.64)
    assert ask("sevh", "P(H[S=0, V=1, E=1]=1 | V=1, E=1, H=0)").value == approx(0)


def test_ask_do_applies_to_every_world():
    equations = generate_random_scm(0, graph=Graph("Z -> X -> Y; Z -> Y"))
    expected = equations.compute_expectation(
        lambda world: world(X=0, Z=1)["Y"] == 1, lambda world: world(Z=1)["X"] == 1
    )
    assert ask(equations.build_network(), "P(Y[X=0]=1 | do(Z=1), X=1)").value == approx(expected)


def test_ask_distribution_has_bounds_per_state():
    result = ask("sevh", "P(H[V=0] | V=1, H=1)")
    assert result.distribution == {"0": None, "1": None}
    assert result.distribution_bounds["0"] == approx((0.7707399, 0.9624439))
    assert result.distribution_bounds["1"] == approx((1 - 0.9624439, 1 - 0.7707399), abs=1e-6)


def test_ask_through_mediator_gives_outer_bounds():
    result = ask("sevh", "P(H[S=0]=0 | S=1, H=1)")
    assert result.sharp is False and "outer bounds" in " ".join(result.notes)


def test_ask_over_coupling_limit_gives_wider_bounds(monkeypatch):
    equations = generate_random_scm(2, graph=Graph("Z -> X -> W -> Y; X -> Y; Z -> Y"))
    question = "P(Y[X=0]=0 | X=1, Y=1)"
    lower, upper = ask(equations.build_network(), question).bounds
    monkeypatch.setattr(coupling_bounds, "MAX_COEFFICIENTS", 1)
    wider = ask(equations.build_network(), question)
    assert contains_value(wider, lower) and contains_value(wider, upper) and wider.bounds != (0, 1)


def test_bound_change_probability_over_size_limit_raises():
    states = tuple(map(str, range(12)))
    cpts = {"X": Factor(("X",), np.full(12, 1 / 12)), "Y": Factor(("X", "Y"), np.full((12, 12), 1 / 12))}
    with pytest.raises(ResourceLimitError):
        bound_change_probability(BayesianNetwork({name: Variable(name, states) for name in cpts}, cpts), "X", "Y")


def test_ask_thousand_observations_do_not_underflow():
    names = [f"F{index}" for index in range(1000)]
    cpts = {name: Factor(("Y", name), np.array([[0.9, 0.1], [0.1, 0.9]])) for name in names}
    cpts |= {"X": Factor(("X",), np.array([0.5, 0.5])), "Y": Factor(("X", "Y"), np.array([[0.8, 0.2], [0.4, 0.6]]))}
    network = BayesianNetwork({name: Variable(name, ("0", "1")) for name in cpts}, cpts)
    evidence = ", ".join(f"{name}={int(index < 520)}" for index, name in enumerate(names))
    assert ask(network, f"P(Y[X=0]=0 | X=1, {evidence})").bounds == approx((0.4 / 0.6, 1))


def build_monotone_equations(seed):
    """Return an SCM on Z -> X -> Y -> W and Z -> Y, in which X and Y have three states and X never lowers Y."""
    graph = Graph("Z -> X -> Y -> W; Z -> Y")
    candidates = (
        generate_random_scm(candidate_seed, max_states=3, graph=graph)
        for candidate_seed in range(100 * seed, 100 * seed + 100)
    )
    equations = next(
        candidate
        for candidate in candidates
        if (candidate.sizes["X"], candidate.sizes["Y"], candidate.sizes["Z"]) == (3, 3, 2)
    )
    table = np.sort(np.random.default_rng(seed).integers(3, size=(3, 2, 4)), axis=0)
    table[..., :3] = np.sort(np.minimum(table[..., :3], 1) * [1, 0, 0] + [0, 1, 2], axis=0)
    mechanism = {"Y": lambda world: int(table[world["X"], world["Z"], world["U_Y"]])}
    return equations._replace(mechanisms=equations.mechanisms | mechanism)


@pytest.mark.parametrize("seed", range(2))
def test_ask_monotone_gives_sharp_bounds(seed):
    def is_monotone(functions):
        return all(functions["Y"][x, z] <= functions["Y"][x + 1, z] for x in (0, 1) for z in (0, 1))

    equations = build_monotone_equations(seed)
    for question, (value_function, evidence_predicate) in [*QUESTIONS.items()][:5]:
        expected = compute_sharp_bounds(equations, ["Y"], value_function, evidence_predicate, is_monotone)
        assert get_endpoints(ask(equations.build_network(), question, assume="monotone")) == approx(
            expected, abs=1e-6
        ), question


def test_ask_monotone_identifies_necessity_through_mediator():
    treated, control = (ask("sevh", f"P(H=1 | do(S={state}))").value for state in (1, 0))
    assert ask("sevh", "P(H[S=0]=0 | S=1, H=1)", assume="monotone").value == approx(1 - control / treated)


def test_ask_monotone_violated_in_stratum_raises():
    with pytest.raises(DefendotronError, match='contradicts assume="monotone": where Age='):
        ask("audience", "P(Click[Ad=B]=yes | Ad=A, Click=yes)", assume="monotone")
    with pytest.raises(DefendotronError, match="contradicts"):
        ask("sevh", "P(H[E=1]=0 | E=0, H=1)", assume="monotone")
    assert ask("sevh", "P(H[E=1]=1 | E=0, H=0)", assume="decreasing").value == approx(0)


def test_ask_monotone_tolerates_only_sampling_error():
    def load_table(scale):
        cells = [(0, 0, 0, 50), (0, 0, 1, 50), (0, 1, 0, 53), (0, 1, 1, 47)]
        cells += [(1, 0, 0, 80), (1, 0, 1, 20), (1, 1, 0, 20), (1, 1, 1, 80)]
        frame = pd.DataFrame(cells, columns=["Z", "X", "Y", "n"])
        return load(frame.assign(n=frame.n * scale), count="n", graph="X -> Y; Z -> Y")

    assert ask(load_table(1), "P(Y[X=0]=0 | X=1, Y=1)", assume="monotone").value == approx(60 / (80 + 48.5))
    with pytest.raises(DefendotronError, match='data contradict assume="monotone": where Z=0'):
        ask(load_table(1000), "P(Y[X=0]=0 | X=1, Y=1)", assume="monotone")


def test_ask_empty_parent_configuration_gives_bounds():
    cells = [(0, 0, 0, 30), (0, 0, 1, 10), (0, 1, 0, 10), (0, 1, 1, 30), (1, 1, 0, 10), (1, 1, 1, 10)]
    model = load(pd.DataFrame(cells, columns=["Z", "X", "Y", "n"]), count="n", graph="Z -> X -> Y; Z -> Y")
    result = ask(model, "P(Y[X=0]=1 | X=1)")
    assert result.bounds == approx((10 / 60, 30 / 60))
    assert "never show Y with X=0, Z=1" in result.notes[0]
    assert ask(model, "P(Y[X=0]=0 | X=1, Y=1)").bounds == approx((20 / 40, 40 / 40))


def test_ask_learned_graph_spans_equivalence_class():
    network = random_network(4, max_states=2, graph=Graph("Z -> X -> Y; Z -> Y"))
    table, question = count_table(network, 1e7), "P(Y[X=0]=0 | X=1, Y=1)"
    result = ask(table, question, count="n")
    graphs = ["Z -> X -> Y; Z -> Y", "X -> Z -> Y; X -> Y", "X -> Y -> Z; X -> Z"]
    endpoints = [
        endpoint for graph in graphs for endpoint in get_endpoints(ask(table, question, count="n", graph=graph))
    ]
    assert result.bounds == approx((min(endpoints), max(endpoints)))
    assert result.unsettled
    oriented = ask(table, question, count="n", before="Z")
    assert oriented.bounds == approx(ask(network, question).bounds, abs=1e-5) and not oriented.unsettled


@pytest.mark.parametrize("graph", ["Z -> X -> Y; Z -> Y", "Z -> X -> Y; Z <-> Y"])
def test_ask_continuous_outcome_uses_raw_values(graph):
    rng = np.random.default_rng(0)
    z = rng.integers(2, size=4000)
    x = (rng.random(4000) < 0.3 + 0.4 * z).astype(int)
    noise = rng.exponential(size=4000) + z
    frame = pd.DataFrame({"Z": z, "X": x, "Y": noise + 2 * x})
    model = load(frame, graph=graph)
    adjusted = frame[x == 0].groupby("Z").Y.mean()[z[x == 1]].mean()
    assert ask(model, "E[Y[X=0] | X=1]").value == approx(adjusted)
    is_top_bin = (x == 1) & (model.variables["Y"].cuts[-1] <= frame.Y)
    assert contains_value(ask(model, "E[Y[X=0] | X=1, Y=1000]"), noise[is_top_bin].mean(), tolerance=0)


@pytest.mark.parametrize("seed", range(3))
def test_bound_change_probability_is_sharp_for_direct_edge_and_otherwise_valid(seed):
    direct = generate_random_scm(seed, max_states=3, graph=Graph("X -> Y"))

    def has_varying_response(world):
        return len({world(X=x)["Y"] for x in range(equations.sizes["X"])}) > 1

    equations = direct
    interval, _ = bound_change_probability(direct.build_network(), "X", "Y")
    assert (interval.lower, interval.upper) == approx(
        compute_sharp_bounds(direct, ["Y"], has_varying_response, lambda world: True), abs=1e-6
    )
    equations = generate_random_scm(seed, max_states=3, graph=Graph("X -> M -> Y; Z -> Y"))
    interval, _ = bound_change_probability(equations.build_network(), "X", "Y")
    assert interval.lower - 1e-9 <= equations.compute_expectation(has_varying_response) <= interval.upper + 1e-9


@pytest.mark.parametrize(
    ("question", "options", "message"),
    [
        ("P(H[V=0]=0 | V=1, V=0)", {}, "impossible"),
        ("P(H[V=0]=0 | V=1, H=1, H[V=1]=0)", {}, "impossible"),
        ("P(H[V=0]=0 | V[V=0]=1)", {}, "impossible"),
        ("P(H[V=7]=0 | V=1)", {}, 'no state "7"'),
        ("P(H[V=0, E=0]=0 | V=1, H=1)", {"assume": "monotone"}, "one treatment and one outcome"),
        ("P(H[V=0]=0 | V=1, H=1)", {"assume": "nice"}, "assume= must be"),
    ],
)
def test_ask_invalid_counterfactual_raises(question, options, message):
    with pytest.raises(DefendotronError, match=message):
        ask("sevh", question, **options)


def test_ask_explain_lists_counterfactual_nodes():
    text = str(ask("sevh", "P(H[V=0]=0 | V=1, H=1)", explain=True))
    assert "E = E[V=0]" in text and "H, observed to be 1" in text
