"""Semi-Markovian models from tables: sampling error, empty strata, missing values, continuous and wide data."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from causal.exceptions import InvalidDataError, ZeroProbabilityEvidenceError
from defendotron import ask, decide, load
from structure.tables.resampling import iter_replicates
from tests.latent_networks import LatentNetwork

BOW, FRONT_DOOR, INSTRUMENT = "X -> Y; X <-> Y", "X -> M -> Y; X <-> Y", "Z -> X -> Y; X <-> Y"
NAPKIN = "W -> Z -> X -> Y; W <-> X; W <-> Y"
DO_QUERY = "P(Y=1 | do(X=1))"


def build_count_table(columns, counts):
    return pd.DataFrame(list(np.ndindex(*[2] * len(columns))), columns=list(columns)).assign(n=counts).query("n > 0")


def compute_true_effect(network):
    return network.select_axes(network.compute_effect("Y", "X"), "XY")[1, 1]


def fit_model(frame, graph, **options):
    model = load(frame, graph=graph, **options)
    return model.source.fit_model(model.graph)


def test_compute_contrast_vitamin_a_trial_matches_balke_pearl():
    model = fit_model(build_count_table("ZXY", [74, 11514, 0, 0, 34, 2385, 12, 9663]), INSTRUMENT, count="n")
    effect, reasons = model.compute_contrast(model.get_numeric_values("Y"), {"X": 1}, {"X": 0})
    assert effect.bounds == approx((-0.1946, 0.0054), abs=1e-4)
    assert model.compute_posterior("Y", do={"X": 1}).is_sharp and "Z as an instrument" in reasons[0]


def test_ask_bow_graph_gives_natural_bounds():
    result = ask(build_count_table("XY", [400, 100, 200, 300]), DO_QUERY, graph=BOW, count="n")
    assert result.bounds == approx((0.3, 0.8)) and "natural" in str(result)


def test_ask_instrumental_inequality_violation_raises_only_if_significant():
    counts = np.array([53, 17, 15, 15, 17, 53, 15, 15])  # P(X=0, Y=0 | Z=0) + P(X=0, Y=1 | Z=1) = 1.06
    result = ask(build_count_table("ZXY", counts), "P(Y=1 | do(X=0))", graph=INSTRUMENT, count="n")
    assert result.bounds[0] < 0.5 < result.bounds[1] and "sampling error" in " ".join(str(result).split())
    with pytest.raises(InvalidDataError, match="Y changes with Z more than any effect through X"):
        ask(build_count_table("ZXY", counts * 30), DO_QUERY, graph=INSTRUMENT, count="n")


def test_ask_boundary_samples_and_resamples_are_accepted():
    rng = np.random.default_rng(0)
    boundary_distribution = np.array([0.6, 0.0, 0.3, 0.1, 0.0, 0.4, 0.3, 0.3]) / 2
    for _ in range(40):
        assert ask(
            build_count_table("ZXY", rng.multinomial(2000, boundary_distribution)),
            DO_QUERY,
            graph=INSTRUMENT,
            count="n",
        ).bounds
    model = load(build_count_table("ZXY", [900, 30, 40, 30, 30, 900, 30, 40]), graph=INSTRUMENT, count="n")
    assert (
        model.source.fit_model(model.graph, next(iter_replicates(model.source.counts, 1, rng)))
        .compute_posterior("Y", do={"X": 1})
        .is_possible
    )


def test_ask_many_small_strata_do_not_narrow_bounds():
    """Eight irrelevant instruments split 600 rows into 256 strata. The true value, 0.8, is the natural upper bound."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({name: rng.integers(2, size=600) for name in [*"ABCDEFGH", "X"]})
    frame["Y"] = np.where(frame["X"], rng.random(600) < 0.6, 1) * frame["X"] + (1 - frame["X"]) * rng.integers(
        2, size=600
    )
    lower, upper = ask(frame, DO_QUERY, graph="{A B C D E F G H} -> X -> Y; X <-> Y").bounds
    assert 0.25 < lower < 0.45 and 0.68 < upper < 0.85


def test_ask_empty_stratum_gives_bounds_unless_smoothed():
    frame = build_count_table("XMY", [30, 20, 0, 0, 5, 5, 10, 30])
    result = ask(frame, DO_QUERY, graph=FRONT_DOOR, count="n")
    identified_part = 0.2 * (0.5 * 0.4 + 0.5 * 0.5) + 0.8 * 0.5 * 0.75
    assert result.bounds == approx((identified_part, identified_part + 0.8 * 0.5)) and "M=1, X=0" in " ".join(
        str(result).split()
    )
    assert ask(frame, DO_QUERY, graph=FRONT_DOOR, count="n", prior=1).value is not None


def test_ask_napkin_averages_over_nonempty_strata():
    network = LatentNetwork(NAPKIN, np.random.default_rng(3), {"Z": 3})
    frame = network.build_frame().query("not (Z == 2 and X == 1)")
    by_z = []
    for z in (0, 1):
        proportions = frame.groupby("W").n.sum() / frame.n.sum()
        rows = frame[z == frame.Z]
        weights = rows.n / rows.groupby("W").n.transform("sum") * rows.W.map(proportions)
        by_z.append((weights[(rows.X == 1) & (rows.Y == 1)].sum() / weights[rows.X == 1].sum(), rows.n.sum()))
    values, weights = zip(*by_z, strict=True)
    assert ask(frame, DO_QUERY, graph=NAPKIN, count="n").value == approx(np.average(values, weights=weights))


def test_ask_unobserved_evidence_raises():
    frame = build_count_table("ABXY", [5] * 12 + [0] * 4)
    with pytest.raises(ZeroProbabilityEvidenceError, match=r"A=1, B=1.*never occurs"):
        ask(frame, "P(Y=1 | do(X=1), A=1, B=1)", graph="A -> B -> X -> Y; X <-> Y", count="n")


def test_ask_front_door_is_unbiased_when_missing_at_random():
    network = LatentNetwork(FRONT_DOOR, np.random.default_rng(4))
    frame = network.build_frame(1e9)
    missing_counts = (frame.n * np.where(frame.Y == 1, 0.7, 0.1)).round().astype(int)
    frame = pd.concat([frame.assign(n=frame.n - missing_counts), frame.assign(n=missing_counts, M=None)])
    assert ask(frame, DO_QUERY, graph=FRONT_DOOR, count="n").value == approx(compute_true_effect(network), abs=1e-3)
    assert ask(frame.dropna(), DO_QUERY, graph=FRONT_DOOR, count="n").value != approx(
        compute_true_effect(network), abs=1e-2
    )


@pytest.fixture(scope="module")
def continuous_frame():
    rng = np.random.default_rng(0)
    u, z = rng.random(4000), rng.integers(2, size=4000)
    x = (u + 0.5 * z + rng.normal(0, 0.2, 4000) > 0.75).astype(int)
    m = (rng.random(4000) < 0.2 + 0.6 * x).astype(int)
    return pd.DataFrame({"Z": z, "X": x, "M": m, "Y": rng.exponential(1 + 2 * m + 3 * u)})


def test_ask_front_door_continuous_outcome_uses_raw_values(continuous_frame):
    means, proportions = (
        continuous_frame.groupby(["M", "X"]).Y.mean().unstack(),
        continuous_frame.X.value_counts(normalize=True),
    )
    expected = (means @ proportions) @ continuous_frame.query("X == 1").M.value_counts(normalize=True)
    assert ask(continuous_frame, "E[Y | do(X=1)]", graph=FRONT_DOOR).value == approx(expected)
    assert ask(continuous_frame, "E[Y | X=1]", graph=FRONT_DOOR).value == approx(
        continuous_frame.query("X == 1").Y.mean(), rel=1e-9
    )
    assert decide(continuous_frame, decision="X", utility="Y", graph=FRONT_DOOR).meu == approx(expected)


def test_ask_continuous_outcome_is_bounded_by_observed_range(continuous_frame):
    y, is_treated = continuous_frame.Y, continuous_frame.X == 1
    natural = [y.where(is_treated, endpoint).mean() for endpoint in (y.min(), y.max())]
    assert ask(continuous_frame, "E[Y | do(X=1)]", graph=BOW).bounds == approx(natural)
    lower, upper = ask(continuous_frame, "E[Y | do(X=1)]", graph=INSTRUMENT).bounds
    by_z = [y.where(is_treated, endpoint).groupby(continuous_frame.Z).mean() for endpoint in (y.min(), y.max())]
    assert by_z[0].max() - 1e-9 <= lower < 1 + 2 * 0.8 + 1.5 < upper <= by_z[1].min() + 1e-9


def test_compute_posterior_observed_bin_gives_bin_mean(continuous_frame):
    model = fit_model(continuous_frame, BOW, bins="Y: 2, 5")
    values = model.get_numeric_values("Y")
    lower, upper = model.compute_posterior(values.variables, {"Y": 1}).compute_expectation(values)
    assert lower == upper == approx(continuous_frame.query("2 <= Y < 5").Y.mean())


def test_ask_sixty_columns_avoids_joint_table():
    rng = np.random.default_rng(0)
    columns, draw_bernoulli = {"C0": rng.integers(2, size=20_000)}, lambda probability: rng.random(20_000) < probability
    for index in range(1, 57):
        columns[f"C{index}"] = columns[f"C{index - 1}"] ^ draw_bernoulli(0.2)
    u = draw_bernoulli(0.5)
    x = np.where(draw_bernoulli(0.5), u, columns["C56"])
    m = x ^ draw_bernoulli(0.2)
    frame = pd.DataFrame(columns | {"X": x, "M": m, "Y": draw_bernoulli(0.1 + 0.4 * m + 0.4 * u).astype(int)})
    model = load(frame, graph=" -> ".join(columns) + " -> X -> M -> Y; X <-> Y")
    evidence = ", ".join(f"{name}=1" for name in columns)
    assert ask(model, DO_QUERY).value == approx(0.1 + 0.4 * 0.8 + 0.2, abs=0.02)
    assert ask(model, f"P(Y=1 | do(X=1), {evidence})").value == approx(0.62, abs=0.03)
    assert ask(model, f"P(X=1 | {evidence})").value == approx(0.75, abs=0.02)


def test_decide_sequential_decisions_match_true_effect():
    graph = "A -> Z -> B -> Y; A -> Y; Z <-> Y"
    network = LatentNetwork(graph, np.random.default_rng(2))
    values = network.select_axes(network.compute_effect("Y", "AB"), "ABY")[..., 1]
    result = decide(network.build_frame(1e9), decision="A, B", utility="Y", graph=graph, count="n")
    assert result.meu == approx(values.max(), abs=1e-6)
