import pickle

import numpy as np
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from causal.exceptions import (
    InvalidDataError,
    InvalidParameterError,
    ResourceLimitError,
)
from causal.graphs.admg import Graph
from causal.scm.inference import evaluate_query
from causal.scm.model import StructuralModel


def evaluate_expression(expression, **values):
    """Evaluate `expression` with `values` supplied as noise, so that no constant is folded during parsing."""
    noise = "".join(f"U{name} ~ normal(0, 1); {name} = U{name}\n" for name in values)
    return StructuralModel(f"{noise}Y = {expression}").solve_equations(
        {f"U{n}": np.array([v]) for n, v in values.items()}, {}, 1
    )


@pytest.mark.parametrize(
    "expression",
    [
        "a - b - 2",
        "a - (b - 2)",
        "a / b / 4 * 3",
        "-a**2",
        "(-a)**2",
        "2**-a",
        "a**b**2",
        "a - -b",
        "-(a + b) * -2",
        "a - 2*b/3 - a*b",
        "a > b or a < 0 and b < 0",
        "not a > b",
        "1 < b < a",
        "1 < a < b",
        "(a > b) + (a != b) + (a == 3) + (a <= 3)",
        "min(a, b, 2.5) * max(a, 1e1) + abs(-a)",
    ],
)
def test_structural_model_operator_precedence_matches_python(expression):
    assert evaluate_expression(expression, a=3.0, b=2.0)["Y"] == approx(float(eval(expression, {"a": 3.0, "b": 2.0})))


EXPRESSIONS = st.recursive(
    st.sampled_from(["a", "b", "2", "0.1", "1", "0", "1e-7"]),
    lambda inner: st.one_of(
        st.builds("({}) {} ({})".format, inner, st.sampled_from([*"+-*/<", "**", "==", "and", "or", "xor"]), inner),
        st.builds("{} {} {}".format, inner, st.sampled_from(["+", "-", "*", "/"]), inner),
        st.builds("-({})".format, inner),
        st.builds("(not {})".format, inner),
        st.builds("if({}, {}, {})".format, inner, inner, inner),
    ),
    max_leaves=8,
)


@given(EXPRESSIONS)
def test_structural_model_text_round_trips(expression):
    def format_and_sample(text):
        try:
            model = StructuralModel(text)
            return str(model), model.draw_samples(3, np.random.default_rng(0))["Y"]
        except (InvalidDataError, InvalidParameterError, ResourceLimitError):
            return text, None

    text, first = format_and_sample(f"a ~ uniform(1, 2); b ~ uniform(1, 2); Y = {expression}")
    assert format_and_sample(text)[1] == (None if first is None else approx(first))


@pytest.mark.parametrize(
    "name",
    ["E", "I", "S", "N", "P", "pi", "lambda", "None", "exp", "if", "order", "Größe", "and", "a b", 'x"\\', "1+1"],
)
def test_structural_model_accepts_any_name(name):
    model = StructuralModel({name: "U", "Y": 2 * sympy.Symbol(name)}, {"U": "bernoulli(0.25)"})
    restored = pickle.loads(pickle.dumps(model))
    assert restored.graph == Graph(directed_edges=[(name, "Y")])
    assert evaluate_query(restored, "E[Y]").value == 0.5


def test_structural_model_accepts_any_order_comments_and_crlf():
    model = StructuralModel("# grades\r\nY = 2*X  # doubled\r\n\r\nX = U\r\nU ~ categorical(1/3, 1/3, 1/3)")
    assert evaluate_query(model, "E[Y]").value == approx(2)


def test_structural_model_shared_noise_is_bidirected_edge():
    assert StructuralModel("U ~ normal(0, 1); X = U; Y = X + U").graph == Graph("X -> Y; X <-> Y")


def test_structural_model_accepts_sympy_expressions():
    x, u = sympy.symbols("X U")
    expression = sympy.Piecewise((x / 2, (x > 1) & (u < 5)), (sympy.Max(x, 0) + sympy.pi, True))
    model = StructuralModel({"X": u, "Y": expression}, {"U": "normal(0, 1)"})
    assert [evaluate_query(model, f"E[Y | X={value}]").value for value in (3, -1)] == approx([1.5, np.pi])
    assert all(isinstance(right_side, sympy.Basic) for right_side in model.equations.values())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("A = B; B = A", "cycle"),
        ("A = A + 1", "cycle"),
        ("A = divmod(7, 2)", 'no function "divmod"'),
        ("A = len.real", "syntax error"),
        ("A = 2^3", r"Write \*\* for a power"),
        ("Age = 1; B = age", '"age", which is not defined.*Did you mean "Age"'),
        ("A = 1\nA = 2", "twice, on lines 1 and 2"),
        ("U ~ normal(0, 1)", "no equations"),
        ("", "no equations"),
        ("U ~ normal(0, -1); A = U", "standard deviation above 0"),
        ("U ~ bernoulli(1.5); A = U", "from 0 to 1"),
        ("U ~ categorical(0.5, 0.4); A = U", "add up to 1"),
        ("U ~ uniform(1, 1); A = U", "low below high"),
        ("U ~ poisson(3); A = U", 'no distribution "poisson"'),
        ("A = 1; U ~ normal(A, 1)", "depends on A"),
        ("A = normal(0, 1)", "a line of its own"),
        ("A = if(1, 2)", "takes 3 arguments"),
        ("A = 1/0", "A divides by zero"),
        ("A = 1e300 * 1e300", "A overflows"),
    ],
)
def test_structural_model_rejects_invalid_text(text, message):
    with pytest.raises((InvalidDataError, InvalidParameterError), match=message):
        StructuralModel(text)


@pytest.mark.parametrize(
    "right_side",
    ["U**1e6", "9**9**9", "1e999", "-" * 5000 + "exp(" * 5000 + "U" + ")" * 5000, "U" + " + U" * 300_000],
    ids=["power", "computed power", "number", "nesting", "length"],
)
def test_structural_model_rejects_oversized_text(right_side):
    with pytest.raises(ResourceLimitError):
        StructuralModel(f"U ~ normal(0, 1); A = {right_side}")


@pytest.mark.parametrize(
    ("expression", "x", "message"),
    [
        ("1/X", 0.0, "Y divides by zero, when X=0"),
        ("X/X", 0.0, "divides by zero"),
        ("1/(1/X) > 2", 0.0, "divides by zero"),
        ("log(X)", -2.0, "logarithm of -2"),
        ("sqrt(X)", -4.0, "negative number -4 to the power 0.5"),
        ("exp(X)", 1000.0, "overflows"),
    ],
)
def test_solve_equations_rejects_undefined_operation(expression, x, message):
    with pytest.raises(InvalidDataError, match=message):
        evaluate_expression(expression, X=x)
    with pytest.raises(InvalidDataError, match=message.partition(",")[0]):
        evaluate_query(StructuralModel(f"U ~ normal(0, 1); X = U; Y = {expression}"), f"E[Y | do(X={x})]")


@pytest.mark.parametrize("expression", ["if(X > 0, log(X), 0)", "X != 0 and 1/X > 2", "1/(1 + exp(1000 - X))"])
def test_solve_equations_allows_guarded_operation(expression):
    assert evaluate_expression(expression, X=0.0)["Y"] == 0
