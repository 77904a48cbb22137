import pytest

from causal.exceptions import InvalidParameterError
from causal.graphs.admg import Graph
from causal.graphs.pdag import PDAG
from structure.discovery.background_knowledge import BackgroundKnowledge, format_tiers, parse_background_knowledge


def orient_cpdag(graph, **keywords):
    return str(parse_background_knowledge(**keywords).orient_pdag(PDAG.from_dag(Graph(graph))))


@pytest.mark.parametrize("tiers", ["A, B < C", ["A, B < C"], ["A, B", "C"], [["A", "B"], ["C"]], (("A", "B"), "C")])
def test_parse_background_knowledge_reads_tiers_from_text_or_lists(tiers):
    assert parse_background_knowledge(tiers=tiers).orders == ((("A", "B"), ("C",)),)


def test_format_tiers_round_trips_special_characters():
    tiers = (("<=50K", "a, b"), ("Größe (cm)",))
    assert parse_background_knowledge(tiers=format_tiers(tiers)).orders == (tiers,)


def test_precedes_is_transitive_across_orders():
    knowledge = parse_background_knowledge(tiers=["A < B", "C < D"], require="B -> C")
    assert knowledge.precedes("A", "D")
    assert not knowledge.allows_edge("D", "A")
    assert BackgroundKnowledge(**knowledge.to_dict()) == knowledge


@pytest.mark.parametrize(
    ("keywords", "expected_phrases"),
    [
        ({"tiers": "S < H", "require": "H -> S"}, ["S comes before H", "H -> S is required"]),
        ({"tiers": "S < H", "require": "H -> M -> S"}, ["S comes before H", "H -> M is required", "M -> S is"]),
        ({"require": "A -> B -> A"}, ["A -> B is required", "B -> A is required"]),
        ({"require": "A -> B", "forbid": [("A", "B")]}, ["A -> B is both required and forbidden"]),
        ({"tiers": "A < B < A"}, ["A comes before B", "B comes before A"]),
        ({"tiers": "A, B"}, ["tiers=", "A, B"]),
        ({"tiers": "A < < B"}, ["tiers="]),
        ({"forbid": "A <-> B"}, ["forbid= takes edges"]),
        ({"require": "A"}, ["require= takes edges"]),
        ({"require": [3]}, ["require= takes directed edges"]),
    ],
)
def test_parse_background_knowledge_rejects_invalid_input(keywords, expected_phrases):
    with pytest.raises(InvalidParameterError) as error:
        parse_background_knowledge(**keywords)
    assert all(phrase in str(error.value) for phrase in expected_phrases)


def test_orient_pdag_applies_tiers_through_unlisted_variables():
    assert orient_cpdag("A -> B -> C -> D", tiers="A < D") == "C -> D; A -- B; B -- C"


def test_orient_pdag_propagates_forbidden_edge():
    assert orient_cpdag("A -> B -> C", forbid="B -> A") == "A -> B; B -> C"


def test_orient_pdag_ignores_forbidden_nonadjacent_pair():
    assert orient_cpdag("A -> B -> C", forbid="A -> C; C -> A") == "A -- B; B -- C"


def test_find_violation_names_directed_path():
    violation = parse_background_knowledge(tiers="A < C").find_violation(Graph("C -> B -> A"))
    assert all(phrase in violation for phrase in ["A comes before C", "C -> B", "B -> A"])
    assert not parse_background_knowledge(tiers="A < C", require="B -> A", forbid="A -> C").find_violation(
        Graph("A <- B -> C")
    )
