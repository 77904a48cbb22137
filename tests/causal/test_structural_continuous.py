import numpy as np
import pytest
from pytest import approx
from scipy.integrate import quad
from scipy.stats import norm, truncnorm

from causal.exceptions import (
    InvalidDataError,
    InvalidParameterError,
    NotIdentifiableError,
    ResourceLimitError,
    ZeroProbabilityEvidenceError,
)
from causal.scm import individual_effects
from causal.scm.individual_effects import UnitCounterfactuals
from causal.scm.inference import evaluate_query
from causal.scm.model import StructuralModel
from causal.scm.parallel_worlds import build_potential_outcome

NOISE = "U ~ normal(0, 1); V ~ normal(1, 2); B ~ bernoulli(0.3); W ~ uniform(0, 1); W2 ~ uniform(0, 1)\n"


def estimate_query(equations, query, **options):
    return evaluate_query(StructuralModel(NOISE + equations), query, **{"samples": 30_000} | options)


def compute_exact_value(equations, query):
    return estimate_query(equations, query, method="exact").value


def generate_linear_scm(seed, size=7):
    """Return the text of V = A V + L U, with A and L. Some noise is shared, and some variables have none."""
    rng = np.random.default_rng(seed)
    coefficients = np.tril(rng.normal(size=(size, size)) * (rng.random((size, size)) < 0.5), -1)
    loadings = np.diag(rng.random(size) < 0.8) + rng.normal(size=(size, size)) * (rng.random((size, size)) < 0.1)
    lines = [f"U{i} ~ normal({i}, {i + 1})" for i in range(size)]
    for i in range(size):
        terms = [
            f"{w}*{prefix}{j}"
            for prefix, row in (("V", coefficients[i]), ("U", loadings[i]))
            for j, w in enumerate(row)
            if w
        ]
        lines.append(f"V{i} = {' + '.join(terms) or 0}")
    return "\n".join(lines), coefficients, loadings


@pytest.mark.parametrize("seed", range(30))
def test_evaluate_query_linear_counterfactual_matches_conditional_normal(seed):
    text, coefficients, loadings = generate_linear_scm(seed)
    rng, noise_mean, covariance = np.random.default_rng(seed), np.arange(7.0), np.diag(np.arange(1.0, 8) ** 2)
    observed = np.flatnonzero(rng.random(7) < seed / 30 + 0.1).tolist() or [6]
    observation_matrix = np.linalg.solve(np.eye(7) - coefficients, loadings)[observed]
    observation_matrix[np.abs(observation_matrix) < 1e-13] = 0
    observed_values = observation_matrix @ rng.normal(size=7)
    gain = (
        covariance
        @ observation_matrix.T
        @ np.linalg.pinv(observation_matrix @ covariance @ observation_matrix.T, rcond=1e-13)
    )
    noise_mean, covariance = (
        noise_mean + gain @ (observed_values - observation_matrix @ noise_mean),
        covariance - gain @ observation_matrix @ covariance,
    )
    coefficients[2], loadings[2] = 0, 0
    total_effects = np.linalg.inv(np.eye(7) - coefficients)[6]
    mean, variance = (
        total_effects @ loadings @ noise_mean + 3 * total_effects[2],
        total_effects @ loadings @ covariance @ loadings.T @ total_effects,
    )
    model, evidence = (
        StructuralModel(text),
        ", ".join(f"V{i}={x}" for i, x in zip(observed, observed_values, strict=True)),
    )
    assert evaluate_query(model, f"E[V6[V2=3] | {evidence}]", method="exact").value == approx(mean, abs=1e-6)
    probability = evaluate_query(model, f"P(V6[V2=3]>{mean + 1} | {evidence})", method="exact").value
    assert probability == approx(norm.sf(1 / np.sqrt(max(variance, 1e-12))), abs=1e-6)
    units = UnitCounterfactuals(
        model, build_potential_outcome("V6", {"V2": 3}), build_potential_outcome("V6", {"V2": 0})
    )
    columns = {f"V{i}": np.array([x, x]) for i, x in zip(observed, observed_values, strict=True)}
    assert units.compute_outcomes(columns)[:, 1] == approx([mean, mean - 3 * total_effects[2], 0], abs=1e-6)


def test_evaluate_query_accepts_redundant_and_rejects_inconsistent_evidence():
    assert compute_exact_value("X = U + V; Y = 2*U + 2*V", "E[U | X=6, Y=12]") == approx(1)
    for equations in ("X = U + V; Y = 2*U + 2*V", "X = U + V; Y = 2*X"):
        with pytest.raises(ZeroProbabilityEvidenceError, match="impossible"):
            compute_exact_value(equations, "E[U | X=6, Y=12.001]")


def test_evaluate_query_is_scale_invariant():
    assert compute_exact_value("X = 1e9*U + 1e9*V; Y = 1e-9*U - 1e-9*V", "E[U | X=3e9, Y=1e-9]") == approx(2)


def test_evaluate_query_range_evidence_matches_truncated_normal():
    assert compute_exact_value("X = U; Y = 3*X + V", "E[Y[X=0] | Y>2, Y<=9]") == approx(
        1 + 4 / np.sqrt(13) * truncnorm.mean(1 / np.sqrt(13), 8 / np.sqrt(13))
    )
    assert compute_exact_value("X = U; Y = 3*X + V", "P(Y[X=1]>4, Y[X=0]<3)") == approx(norm.cdf(1) - 0.5)


@pytest.mark.parametrize(
    "mechanism",
    [
        "X**2 * exp(U)",
        "1/(1 + exp(-X - U))",
        "exp(X + U)/(1 + exp(X + U))",
        "(X + U)**3",
        "X*U + U",
        "X + U + U**3",
        "log(X + W)",
        "X + W**2",
        "2**(X*U)",
        "X/(U + 5)",
        "max(X + U, 0.1*(X + U))",
        "X + if(U > 0, U, 2*U)",
        "X + 2*B",
    ],
)
def test_evaluate_query_invertible_equation_recovers_noise(mechanism):
    model = StructuralModel(f"{NOISE}X = 1 + W2; Y = {mechanism}")
    factual, counterfactual = (model.draw_samples(20, np.random.default_rng(0), do) for do in ({}, {"X": 3}))
    estimate = evaluate_query(model, f"E[Y[X=3] | X={factual['X'][0]}, Y={factual['Y'][0]}]", method="exact")
    assert estimate.value == approx(counterfactual["Y"][0])
    units = UnitCounterfactuals(
        model, build_potential_outcome("Y", {"X": 3}), build_potential_outcome("Y", {"X": 1})
    ).compute_outcomes(factual)
    assert units[0] == approx(counterfactual["Y"])


def test_evaluate_query_solves_shared_uniform_noise_jointly():
    assert compute_exact_value("X = W + W2; Y = W - W2 + 0*X; Z = exp(W)", "E[Z | X=1, Y=0.5]") == approx(np.exp(0.75))


@pytest.mark.parametrize(
    ("equations", "evidence", "message"),
    [
        ("Y = 2*W", "Y=3", r"W=1.5, and W is uniform\(0, 1\)"),
        ("X = W + W2; Y = W - W2", "X=1.9, Y=0.9", "W=1.4"),
        ("Y = exp(U)", "Y=-1", "no value of U"),
        ("Y = U**2", "Y=-1", "no value of U"),
        ("Y = max(0, U)", "Y=-1", "no value of U"),
        ("Y = W + W2", "Y=3", "impossible"),
        ("Y = U*0", "Y=1", "impossible"),
        ("Y = W > 2", "Y=1", "impossible"),
    ],
)
def test_evaluate_query_rejects_evidence_outside_support(equations, evidence, message):
    with pytest.raises(ZeroProbabilityEvidenceError, match=message):
        estimate_query(f"{equations}; Other = V", f"E[Other | {evidence}]")


def integrate_expectation(function, density, lower=-12, upper=12):
    return (
        quad(lambda x: function(x) * density(x), lower, upper, points=[0])[0]
        / quad(density, lower, upper, points=[0])[0]
    )


PDF = norm(1, 2).pdf
SAMPLED_CASES = {
    "two roots": ("Y = V**2", "E[V | Y=4]", 2 * (PDF(2) - PDF(-2)) / (PDF(2) + PDF(-2))),
    "two roots of a product": ("Y = V*V", "E[V | Y=4]", 2 * (PDF(2) - PDF(-2)) / (PDF(2) + PDF(-2))),
    "two slopes": ("Y = if(V > 0, V, -2*V)", "P(V>0 | Y=2)", PDF(2) / (PDF(2) + PDF(-1) / 2)),
    "censoring": ("X = V; Y = max(0, X + U)", "P(Y[X=1]>0 | X=0, Y=0)", (0.5 - norm.cdf(-1)) / 0.5),
    "a branch": ("Y = if(B, U, V)", "P(B=1 | Y=1)", 0.3 * norm.pdf(1) / (0.3 * norm.pdf(1) + 0.7 * PDF(1))),
    "a point mass": ("Y = B*U + 0*V", "E[B | Y=0]", 0),
    "a maximum": ("Y = max(U, V)", "P(V<0.999 | Y=1)", norm.pdf(1) / 2 / (norm.pdf(1) / 2 + PDF(1) * norm.cdf(1))),
    "a mixture": ("T = B; Y = 2*T + U", "E[Y[T=0] | Y=2]", 2 - 0.6 / (0.3 + 0.7 * np.exp(-2))),
    "uniform noise": ("X = W; Y = X + W2", "E[Y[X=0] | Y=1.5]", 0.75),
    "a quadratic": (
        "X = U; Y = X**2 + V",
        "E[Y[X=0] | Y=4]",
        integrate_expectation(lambda u: 4 - u**2, lambda u: norm.pdf(u) * PDF(4 - u**2)),
    ),
    "a scale": (
        "X = U; Y = exp(X)*V",
        "E[X | Y=3]",
        integrate_expectation(lambda u: u, lambda u: norm.pdf(u) * PDF(3 * np.exp(-u)) * np.exp(-u)),
    ),
    "two thresholds": ("X = U; Y = X + V", "P(X>0, Y>1)", 0.25 + np.arcsin(1 / np.sqrt(5)) / 2 / np.pi),
}


@pytest.mark.parametrize(("equations", "query", "expected"), SAMPLED_CASES.values(), ids=SAMPLED_CASES)
def test_evaluate_query_without_unique_inverse_is_within_standard_error(equations, query, expected):
    estimate = estimate_query(equations, query)
    assert estimate.standard_error < 0.02
    assert estimate.value == approx(expected, abs=4 * estimate.standard_error)
    with pytest.raises(InvalidParameterError, match="no exact answer"):
        compute_exact_value(equations, query)


def test_evaluate_query_standard_error_matches_variation_across_seeds():
    equations, query, expected = SAMPLED_CASES["a scale"]
    model = StructuralModel(NOISE + equations)
    estimates = [evaluate_query(model, query, samples=1000, seed=seed) for seed in range(60)]
    assert np.std([(estimate.value - expected) / estimate.standard_error for estimate in estimates]) == approx(
        1, abs=0.25
    )


def test_evaluate_query_unsampled_event_has_positive_standard_error():
    assert estimate_query("Y = U*V", "P(Y>1000)").standard_error > 0


@pytest.mark.parametrize(
    ("equations", "query", "error_type", "message"),
    [
        ("Y = 1/U", "E[Y]", NotIdentifiableError, "does not converge"),
        ("Y = log(U)", "E[Y]", InvalidDataError, "logarithm"),
        (
            "X = U; Y = exp(X) + 0.00001*V",
            "E[X | Y=2]",
            InvalidParameterError,
            "effective sample size is only.*samples=",
        ),
        ("X = U*V; Y = U + V**3", "E[U | X=1, Y=1]", NotIdentifiableError, "cannot be inferred"),
        ("Y = U", "P(Y)", InvalidParameterError, "continuous"),
        ("Y = U", "E[Y | do(Y=high)]", InvalidParameterError, 'cannot be "high"'),
    ],
)
def test_evaluate_query_raises_without_reliable_estimate(equations, query, error_type, message):
    with pytest.raises(error_type, match=message):
        estimate_query(equations, query)


def test_evaluate_query_deep_model_does_not_grow_exponentially():
    lines = ["U ~ normal(0, 1); A0 = U; B0 = U"]
    lines += [f"A{i + 1} = (A{i} + B{i})/2 + 1; B{i + 1} = max(A{i}, B{i})" for i in range(100)]
    a, b = 2.0, 5.0
    for _ in range(100):
        a, b = (a + b) / 2 + 1, max(a, b)
    assert evaluate_query(StructuralModel("\n".join(lines)), "E[A100[A0=2] | B0=5]").value == approx(a)


@pytest.mark.parametrize("size", [5, 400])
def test_compute_outcomes_probit_matches_closed_form(size):
    model = StructuralModel(NOISE + "Z = V/4; T = B; Y = T + Z + U > 0")
    units = model.draw_samples(size, np.random.default_rng(0))
    treated, control, standard_error = UnitCounterfactuals(
        model, build_potential_outcome("Y", {"T": 1}), build_potential_outcome("Y", {"T": 0})
    ).compute_outcomes(units)
    z, t, y = units["Z"], units["T"], units["Y"]
    expected_effect = (norm.cdf(z + 1) - norm.cdf(z)) * (t == y) / np.where(y, norm.cdf(z + t), norm.sf(z + t))
    assert (np.abs(treated - control - expected_effect) <= 4 * standard_error + 1e-9).all()


def test_compute_outcomes_limits_separate_queries(monkeypatch):
    monkeypatch.setattr(individual_effects, "MAX_SEPARATE_QUERIES", 250)
    model = StructuralModel(NOISE + "X = V; Y = X*U**2")
    units = UnitCounterfactuals(
        model, build_potential_outcome("Y", {"X": 1}), build_potential_outcome("Y", {"X": 0}), samples=10
    )
    with pytest.raises(ResourceLimitError, match="need a separate query"):
        units.compute_outcomes(model.draw_samples(300, np.random.default_rng(0)))


CAMPAIGN = ["ad_spend", "clicks", "revenue"], np.array([[0, 0.9, 0.8], [0, 0, 0.7], [0, 0, 0]])


def test_step_propagates_along_every_path():
    before = np.random.default_rng(0).normal(size=(3, 16))
    vectors = StructuralModel.from_embeddings(*CAMPAIGN, before)
    state, after = vectors.step({"ad_spend": 3.0})
    change = before[0] * (3 / np.linalg.norm(before[0]) - 1)
    assert after == approx(before + np.outer([1, 0.9, 0.8 + 0.9 * 0.7], change))
    assert state == approx(
        {"ad_spend": 3.0, **dict(zip(CAMPAIGN[0][1:], np.linalg.norm(after[1:], axis=1), strict=True))}
    )
    assert vectors.step().embeddings == approx(before)
    assert vectors.step({"clicks": np.zeros(16)}).embeddings[2] == approx(before[2] - 0.7 * before[1])


@pytest.mark.parametrize(
    ("weights", "embeddings", "error_type", "message"),
    [
        (CAMPAIGN[1] + CAMPAIGN[1].T, np.ones((3, 2)), InvalidDataError, "cycle"),
        (np.zeros((2, 2)), np.ones((3, 2)), InvalidParameterError, "shape 3 by 3"),
        (CAMPAIGN[1], np.full((3, 2), np.nan), InvalidParameterError, "finite"),
        (CAMPAIGN[1], np.zeros((3, 2)), InvalidParameterError, "no direction"),
    ],
)
def test_from_embeddings_rejects_invalid_arrays(weights, embeddings, error_type, message):
    with pytest.raises(error_type, match=message):
        StructuralModel.from_embeddings(CAMPAIGN[0], weights, embeddings).step({"ad_spend": 1})
