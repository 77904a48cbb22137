from math import comb

import numpy as np
import pytest
from pytest import approx
from scipy.stats import norm

from causal.exceptions import (
    InvalidDataError,
    ResourceLimitError,
    ZeroProbabilityEvidenceError,
)
from causal.scm.individual_effects import UnitCounterfactuals
from causal.scm.inference import evaluate_contrast, evaluate_query
from causal.scm.model import StructuralModel
from causal.scm.parallel_worlds import build_potential_outcome
from causal.syntax.query_parser import Event, ParsedQuery
from tests.random_equations import generate_random_scm


def build_model_pair(seed):
    reference = generate_random_scm(seed, max_states=2 + seed % 2, shared_noise_count=seed % 3)
    return reference, StructuralModel(reference.text)


@pytest.mark.parametrize("seed", range(9))
def test_evaluate_query_matches_enumeration_at_every_level(seed):
    reference, model = build_model_pair(seed)
    cases = {
        "P(A=1 | D=0, C>0)": (lambda w: w()["A"] == 1, lambda w: w()["D"] == 0 and w()["C"] > 0),
        "E[D | do(B=1), C=0]": (lambda w: w(B=1)["D"], lambda w: w(B=1)["C"] == 0),
        "P(D[B=0]=0 | B=1, D=1)": (lambda w: w(B=0)["D"] == 0, {"B": 1, "D": 1}),
        "P(D[A=0]!=1, D[A=1, C=0]=1 | C[B=1]=1, B=0)": (
            lambda w: w(A=0)["D"] != 1 and w(A=1, C=0)["D"] == 1,
            lambda w: w(B=1)["C"] == 1 and w()["B"] == 0,
        ),
        ParsedQuery(
            (build_potential_outcome("D", {"A": 1, "B": build_potential_outcome("B", {"A": 0})}),), is_expectation=True
        ): (
            lambda w: w(A=1, B=w(A=0)["B"])["D"],
            None,
        ),
    }
    for query, (function, evidence) in cases.items():
        estimate = evaluate_query(model, query)
        assert (estimate.value, estimate.standard_error) == (
            approx(reference.compute_expectation(function, evidence)),
            None,
        )


@pytest.mark.parametrize("seed", range(4))
def test_evaluate_query_exact_and_sampled_distributions_match_enumeration(seed):
    reference, model = build_model_pair(seed)
    exact, sampled = (
        evaluate_query(model, "P(D[A=0] | D=1)", method=m, samples=20_000) for m in ("exact", "rejection")
    )
    assert sum(exact.distribution.values()) == approx(1)
    for (state,), probability in exact.distribution.items():
        assert probability == approx(
            reference.compute_expectation(lambda w, state=state: w(A=0)["D"] == state, {"D": 1})
        )
        assert sampled.distribution[state,] == approx(probability, abs=4 * sampled.standard_error)


@pytest.mark.parametrize("seed", range(4))
def test_compile_network_preserves_interventional_distribution(seed):
    reference, model = build_model_pair(seed)
    posterior = model.compile_network().compute_posterior(["D"], evidence={"A": 1}, do={"B": 0})
    expected = reference.compute_expectation(lambda w: w(B=0)["D"] == 1, {"A": 1})
    assert posterior.compute_distribution(["D"]).lower[1] == approx(expected)


@pytest.mark.parametrize("seed", range(4))
def test_compute_outcomes_matches_enumeration_with_missing_values(seed):
    reference, model = build_model_pair(seed)
    rng = np.random.default_rng(seed)
    units = {n: np.where(rng.random(6) < 0.2, np.nan, x) for n, x in model.draw_samples(6, rng).items()}
    targets = [build_potential_outcome("D", {"B": b}) for b in (1, 0)]
    outcomes = UnitCounterfactuals(model, *targets).compute_outcomes(units)
    for row in range(6):
        evidence = {name: x[row] for name, x in units.items() if not np.isnan(x[row])}
        expected = [reference.compute_expectation(lambda w, b=b: w(B=b)["D"], evidence) for b in (1, 0)]
        assert outcomes[:, row] == approx([*expected, 0])


def build_wide_model(operator, size=100):
    parents = "".join(f"U{i} ~ bernoulli(0.02); X{i} = U{i}\n" for i in range(size))
    return StructuralModel(f"{parents}Y = {operator.join(f'X{i}' for i in range(size))}")


def test_evaluate_query_wide_or_is_exact():
    model = build_wide_model(" or ")
    assert evaluate_query(model, "P(Y[X7=0]=0 | Y=1)", method="exact").value == approx(
        0.02 * 0.98**99 / (1 - 0.98**100)
    )
    assert model.compile_network().compute_posterior(["Y"]).lower[0] == approx(0.98**100)


def test_evaluate_query_wide_sum_is_exact():
    model = build_wide_model(" + ")
    assert evaluate_query(model, "P(Y[X7=0]=2 | Y=3)", method="exact").value == approx(3 / 100)
    assert evaluate_query(model, "P(Y=3)", method="exact").value == approx(comb(100, 3) * 0.02**3 * 0.98**97)


def test_evaluate_query_samples_sum_too_large_to_compile():
    weights = np.random.default_rng(0).random(40).tolist()
    text = "".join(f"U{i} ~ bernoulli(0.5)\n" for i in range(40))
    model = StructuralModel(text + "Y = " + " + ".join(f"{w}*U{i}" for i, w in enumerate(weights)))
    assert evaluate_query(model, "E[Y]", method="exact").value == approx(sum(weights) / 2)
    estimate = evaluate_query(model, f"P(Y>{sum(weights) / 2})", samples=10_000)
    assert estimate.value == approx(0.5, abs=4 * estimate.standard_error)
    with pytest.raises(ResourceLimitError):
        model.compile_network()


def test_evaluate_query_thresholded_noise_is_exact():
    model = StructuralModel("U ~ uniform(0, 1); W ~ normal(0, 1); V = W > 1; H = U < 0.1 + 0.5*V; K = 2*H + W > 0")
    assert model.is_discrete
    assert evaluate_query(model, "P(H[V=0]=0 | V=1, H=1)", method="exact").value == approx(0.5 / 0.6)
    assert evaluate_query(model, "P(K[H=0]=1 | do(H=1), K=1)", method="exact").value == approx(0.5 / norm.cdf(2))
    assert model.compile_network().compute_posterior(["H"]).lower[1] == approx(0.1 + 0.5 * norm.sf(1))


def test_evaluate_query_decimal_sums_have_no_rounding_error():
    model = StructuralModel("A ~ bernoulli(0.5); B ~ bernoulli(0.5); S = 0.1*A + 0.2*B; Z = S - 0.3 == 0; T = S > 0.3")
    assert model.compile_network().variables["S"].states == ("0", "0.1", "0.2", "0.3")
    assert [evaluate_query(model, query).value for query in ("P(Z=1)", "P(T=1)", "P(Z=1 | S=0.3)")] == [0.25, 0, 1]
    assert model.draw_samples(100, np.random.default_rng(0))["Z"].any()


def test_evaluate_query_raises_only_for_reachable_division_by_zero():
    model = StructuralModel("U ~ bernoulli(0.5); A = U; B = U; Y = 1/(A + 1 - B)")
    assert evaluate_query(model, "E[Y]").value == 1
    assert evaluate_query(model, "E[Y[A=0] | B=0]").value == 1
    for call in (lambda: evaluate_query(model, "P(Y[A=0]>0)"), model.compile_network):
        with pytest.raises(InvalidDataError, match="Y divides by zero"):
            call()


@pytest.mark.parametrize("evidence", ["B=1, Dead=0", "Dead=7", "A=1, A=0", "do(A=1), A=0", "A[B=0]=0, B=1"])
def test_evaluate_query_rejects_impossible_evidence_even_if_irrelevant(evidence):
    text = "O ~ bernoulli(0.6); N ~ bernoulli(0.1); A = O or N; B = O; Dead = A or B; W ~ bernoulli(0.5); Rain = W"
    with pytest.raises(ZeroProbabilityEvidenceError, match="impossible"):
        evaluate_query(StructuralModel(text), f"P(Rain=1 | {evidence})")


def test_evaluate_contrast_matches_enumeration():
    reference, model = build_model_pair(1)
    estimate = evaluate_contrast(
        model, build_potential_outcome("D", {"A": 1}, 1), build_potential_outcome("D", {"A": 0}, 1), [Event("C", "1")]
    )
    assert estimate.value == approx(
        reference.compute_expectation(lambda w: (w(A=1)["D"] == 1) - (w(A=0)["D"] == 1), {"C": 1})
    )


def test_build_twin_graph_shares_non_descendants():
    twin = StructuralModel("U ~ normal(0, 1); V ~ normal(0, 1); S = U; X = S; Y = X + S + V").build_twin_graph("X=0")
    assert twin.parents("Y[X=0]") == ("S", "V", "X[X=0]")
    assert (twin.parents("X[X=0]"), twin.latent) == ((), {"U", "V"})
