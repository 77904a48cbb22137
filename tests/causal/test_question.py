import pytest
from hypothesis import given
from hypothesis import strategies as st

from causal.exceptions import InvalidParameterError, ResourceLimitError
from causal.syntax.identifiers import parse_assignment, parse_names, quote_name
from causal.syntax.query_parser import MAX_QUERY_LENGTH, Event, ParsedQuery, parse_query

LABELS = st.text(st.characters(exclude_categories=["Cs"]), min_size=1, max_size=6)


@pytest.mark.parametrize(
    ("text", "expected_level"), [("P(H=1 | V=1)", 1), ("E[H | do(V=1, E=0), S=1]", 2), ("P(H[V=0]=0 | V=1, H=1)", 3)]
)
def test_parse_query_level_follows_syntax(text, expected_level):
    assert parse_query(text).level == expected_level


def test_parse_query_keywords_are_ordinary_names():
    assert parse_query("P(P=E | do=1, do(E=P))") == ParsedQuery(
        (Event("P", "E"),), (Event("do", "1"),), (Event("E", "P"),)
    )


@given(LABELS, LABELS, LABELS)
def test_parse_query_round_trips_any_labels(name, state, other):
    query = ParsedQuery((Event(name, state, ((other, state),)),), (Event(other, name),), (Event(state, other),))
    assert parse_query(str(query)) == query
    assert parse_assignment(f"{quote_name(name)} = {quote_name(state)}") == {name: state}
    assert parse_names(f"{quote_name(name)}, {quote_name(name + other)}") == (name, name + other)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("P(H=1 | do(V=1)", r'ends too soon(.|\n)*"\)"'),
        ("P(Income=<=50K)", "character 10"),
        ("P(H | do(V=1), do(V=0))", "both 1 and 0"),
        ("P(H[V]=1)", "needs a state"),
        ("E[H=1]", "one variable"),
        ("P(H | do(V>1))", "one state"),
    ],
)
def test_parse_query_malformed_text_raises_with_location(text, expected_message):
    with pytest.raises(InvalidParameterError, match=expected_message):
        parse_query(text)


def test_parse_query_long_or_deeply_nested_text_raises():
    with pytest.raises(ResourceLimitError):
        parse_query("P(" + "A" * MAX_QUERY_LENGTH + ")")
    with pytest.raises(InvalidParameterError):
        parse_query("P(" + "A[" * 5000 + "B=1" + "]=1" * 5000 + ")")
