import pytest
from hypothesis import given
from hypothesis import strategies as st

from causal.exceptions import InvalidDataError, InvalidParameterError, ResourceLimitError
from causal.graphs.admg import Graph
from causal.syntax.parsed_graph import MAX_GRAPH_LENGTH

SEVH = Graph(directed_edges=[("S", "V"), ("S", "E"), ("V", "H"), ("E", "H")])
NAME_LISTS = st.lists(
    st.text(st.characters(exclude_categories=["Cs"]), min_size=1, max_size=6), min_size=4, max_size=4, unique=True
)


@pytest.mark.parametrize(
    "text",
    [
        "S -> V -> H; S -> E -> H",
        "S->V->H<-E<-S",
        "# stress\r\nS -> {V E}\r\n\r\nV -> H, E -> H\n",
        "S → V → H; H ← E ← S",
        'dag {\nbb="0,0,1,1"\nV [exposure,pos="-1,0"]\nH [outcome]\nS -> V S -> E\nV -> H E -> H\n}',
        'digraph "a b" { rankdir=LR; node [shape=box]; /* c */ "S" -> V; S -> E; H -> V [dir=back]; E -> H // d\n}',
    ],
)
def test_graph_equivalent_syntaxes_are_equal(text):
    assert Graph(text) == SEVH


@given(NAME_LISTS)
def test_graph_round_trips_any_names(names):
    a, b, c, d = names
    graph = Graph(nodes=names, directed_edges=[(a, b)], bidirected_edges=[(b, c)], latent=[d])
    assert Graph(str(graph)) == graph


@pytest.mark.parametrize("name", ["node", "edge", "graph", "dag"])
def test_graph_dot_keywords_are_ordinary_names(name):
    graph = Graph(directed_edges=[(name, "X"), (name, "Y")], latent=[name])
    assert Graph(str(graph)) == graph
    assert Graph(graph.to_drawing().to_dot()) == graph


@given(st.text("AB-><;{}[]\"'\\= \n", max_size=12))
def test_graph_arbitrary_text_round_trips_or_raises(text):
    try:
        graph = Graph(text)
    except (InvalidDataError, InvalidParameterError) as error:
        assert "Traceback" not in str(error)
    else:
        assert Graph(str(graph)) == graph


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("A -> B -> C -> A", "cycle"),
        ("A -> A", "cycle"),
        ("A <-> A", "itself"),
        ("A -- B", "no direction"),
        ("Blood pressure -> H", "Quote names"),
        ("A -> B\nB => C", "line 2"),
    ],
)
def test_graph_invalid_text_raises_with_cause(text, expected_message):
    with pytest.raises((InvalidDataError, InvalidParameterError), match=expected_message):
        Graph(text)


def test_graph_oversized_text_raises():
    with pytest.raises(ResourceLimitError):
        Graph("A" * (MAX_GRAPH_LENGTH + 1))
    with pytest.raises(ResourceLimitError):
        Graph("{" + " ".join(f"a{n}" for n in range(3000)) + "} -> {" + " ".join(f"b{n}" for n in range(3000)) + "}")


def test_without_arrows_into_removes_bidirected_edges():
    assert Graph("Z -> X -> Y; X <-> Y; Z <-> Y").without_arrows_into("X") == Graph("X -> Y; Z <-> Y")


def test_project_latents_collider_adds_no_edge():
    assert Graph("A -> U <- B; U <-> C", latent=["U"]).project_latents() == Graph("A; B; C")


def test_project_latents_chain_keeps_confounding():
    assert Graph("A <-> U; B -> U -> W -> C", latent=["U", "W"]).project_latents() == Graph("A <-> C; B -> C")


@pytest.mark.parametrize(
    ("text", "expected_text"),
    [
        ("A, B -> X", "A -> X; B -> X"),
        ("X <- A, B,", "A -> X; B -> X"),
        ("A, # first\n B -> X -> Y, Z", "A -> X; B -> X; X -> Y; X -> Z"),
        ("A, {B C} <-> X", "A <-> X; B <-> X; C <-> X"),
        ("A -> {B, C} -> D", "A -> B -> D; A -> C -> D"),
        ("A -> B,\nC -> D, # last", "A -> B; C -> D"),
        ("A -> B, B -> C, D -> E", "A -> B -> C; D -> E"),
        ('dag { U [latent, color=red], U, "a, b" -> X, }', 'U [latent]; U -> X; "a, b" -> X'),
    ],
)
def test_graph_comma_list_keeps_every_edge(text, expected_text):
    assert Graph(text) == Graph(expected_text)


@pytest.mark.parametrize("text", ["A -> B, C -> D", "A -> B, C, A -> D", "A, B -> X, Y <- Z"])
def test_graph_comma_between_arrows_raises(text):
    with pytest.raises(InvalidParameterError, match="ambiguous"):
        Graph(text)
