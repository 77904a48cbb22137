import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from causal.factors.factor import Factor
from causal.factors.variable import Variable
from causal.graphs.admg import Graph
from causal.networks.bayesian_network import BayesianNetwork
from defendotron import DefendotronError, ask, decide, load, show
from tests.brute_force import random_network

FORMATS = [".json", ".bif", ".xmlbif", ".net", ".xdsl"]
VERSION_1 = Path(__file__).parent / "model_files" / "version-1.json"
BIF = """network n { property "a variable { x }"; }
variable A { type discrete [ 2 ] { "very low", high }; }  // a comment
variable B { type discrete [ 2 ] { 0, 1 }; property position = (1, 2); }
probability ( A ) { table 0.333, 0.666; }
probability ( B | A ) { ("very low") 0.9, 0.1; (high) 0.4, 0.6; }"""
UMBRELLA = """<?xml version="1.0" encoding="ISO-8859-1"?><smile version="1.0" id="u"><nodes>
<cpt id="Weather"><state id="sun"/><state id="grêle"/><probabilities>0.7
    0.3</probabilities></cpt>
<deterministic id="Wet"><state id="yes"/><state id="no"/><parents>Weather</parents>
<resultingstates>no yes</resultingstates></deterministic>
<decision id="Umbrella"><state id="take"/><state id="leave"/></decision>
<utility id="Mood"><parents>Wet Umbrella</parents><utilities>70 0 20 100</utilities></utility>
<mau id="Total"><parents>Mood</parents><weights>2</weights></mau></nodes></smile>"""


def write_file(directory, name, text, encoding="utf-8"):
    (directory / name).write_text(text, encoding=encoding)
    return directory / name


def assert_networks_equal(expected, actual):
    assert dict(expected.variables) == dict(actual.variables)
    for name, cpt in expected.cpts.items():
        assert actual.cpts[name].align_axes(cpt.variables) == approx(cpt.values, rel=1e-6, abs=0)


@settings(max_examples=60)
@given(
    st.sampled_from(FORMATS),
    st.lists(st.text("aZ1 ,<=\"'&%/;(){}é\\\n", min_size=1, max_size=3), min_size=3, max_size=3, unique=True),
)
def test_save_model_special_characters_round_trip_or_write_nothing(tmp_path_factory, suffix, labels):
    directory, name = tmp_path_factory.mktemp("odd"), labels[0] if len(labels[0]) == 3 else "A"
    network = BayesianNetwork(
        {name: Variable(name, tuple(labels[1:]))}, {name: Factor((name,), np.array([1e-9, 1 - 1e-9]))}
    )
    try:
        show(network, save=directory / f"m{suffix}")
    except DefendotronError as error:
        assert suffix != ".json"
        assert "Save it as .json" in str(error)
        assert not list(directory.iterdir())
    else:
        assert_networks_equal(network, load(directory / f"m{suffix}").source.network)


@pytest.mark.parametrize("suffix", FORMATS)
def test_save_model_preserves_spaces_and_signs_in_states(tmp_path, suffix):
    frame = pd.DataFrame({"Sex": ["not said", "not said", "male", "male"], "Income": ["<=50K", ">50K", ">50K", ">50K"]})
    show(frame, graph="Sex -> Income", save=tmp_path / f"m{suffix}")
    assert ask(tmp_path / f"m{suffix}", 'P(Income="<=50K" | Sex="not said")').value == approx(0.5)


def test_load_format_version_1_round_trips(tmp_path):
    model = load(VERSION_1)
    assert model.source.saved_discovery.pdag.undirected_edges
    assert model.source.saved_discovery.knowledge.forbidden == (("Age", "Income"),)
    assert model.source.network.counts["Age"].values.sum() == 600
    assert model.ask("E[Age | Größe=groß]").value == approx(55.425466)
    assert model.ask("P(Größe=groß | Age=70)").value > 0.9
    show(model, save=tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_bytes()) == json.loads(VERSION_1.read_bytes())


def test_ask_saved_cpdag_matches_dataset_bounds(tmp_path):
    show("adbot", columns="A, H, I", save=tmp_path / "m.json")
    question = "P(I=1 | do(A=1))"
    assert ask(tmp_path / "m.json", question).bounds == approx(ask("adbot", question, columns="A, H, I").bounds)


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda text: text.replace('"version": 1', '"version": 7'), "version 7"),
        (lambda text: text[:200], "cannot be read"),
        (lambda text: text.replace('"states"', '"stats"'), "states"),
        (lambda text: text.replace('"parents": []', '"parents": ["Nobody"]'), "Nobody"),
        (lambda text: "[1, 2]", "not a Defendotron model"),
        (lambda text: "[" * 100_000, "cannot be read"),
    ],
)
def test_load_rejects_malformed_or_newer_json(tmp_path, corrupt, message):
    with pytest.raises(DefendotronError, match=message):
        load(write_file(tmp_path, "m.json", corrupt(VERSION_1.read_text(encoding="utf-8"))))


def test_load_bif_accepts_comments_quotes_and_properties(tmp_path):
    path = write_file(tmp_path, "m.BIF", BIF.replace("\n", "\r\n"), "utf-8-sig")
    assert ask(path, "P(B=1)").value == approx(0.1 / 3 + 0.6 * 2 / 3)
    assert load(path).variables["A"].states == ("very low", "high")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        *[(f"notes{suffix}", "These are my notes.", f"notes{suffix}") for suffix in FORMATS],
        ("m.bif", "", "m.bif"),
        ("m.bif", BIF.replace("0.4, 0.6", "0.8, 0.6"), "B given A=high sum to 1.4"),
        ("m.bif", BIF.replace("0.4, 0.6", "1.4, -0.4"), "negative"),
        ("m.bif", BIF.replace(" (high) 0.4, 0.6;", ""), "B given A=high sum to 0"),
        ("m.bif", BIF.replace("(high)", "(hihg)"), "not a configuration of its parents"),
        ("m.bif", BIF.replace("(high)", '("very low")'), "twice"),
        ("m.bif", BIF.replace("[ 2 ] { 0", "[ 3 ] { 0"), "B declares 3 states and lists 2"),
        ("m.bif", BIF.rpartition("\n")[0], "B has no probability table"),
        ("m.bif", BIF + "probability ( A ) { table 0.5, 0.5; }", "A twice"),
        ("m.bif", BIF.replace("( A ) { table 0.333, 0.666;", "( A | B ) { (0) 1, 0; (1) 0, 1;"), "cycle"),
        ("m.xmlbif", '<!DOCTYPE BIF [<!ENTITY word "x">]><BIF>&word;</BIF>', "entity word"),
        ("m.xdsl", '<!DOCTYPE smile [<!ENTITY word "x">]><smile>&word;</smile>', "entity word"),
        ("m.xdsl", UMBRELLA.replace("deterministic", "noisyadder"), "Wet has the node type noisyadder"),
    ],
)
def test_load_malformed_model_file_names_cause(tmp_path, name, text, message):
    with pytest.raises(DefendotronError, match=message):
        load(write_file(tmp_path, name, text))


def test_load_xdsl_preserves_decisions_and_utilities(tmp_path):
    path = write_file(tmp_path, "u.xdsl", UMBRELLA, "latin-1")
    show(path, save=tmp_path / "u.json")
    for source in (path, tmp_path / "u.json"):
        result = decide(source)
        assert (result.action, result.meu) == ({"Umbrella": "leave"}, approx(2 * 0.7 * 100))
        assert ask(source, "P(Weather=grêle | Wet=yes)").value == 1
    with pytest.raises(DefendotronError, match="Umbrella is a decision"):
        ask(path, "P(Umbrella=take)")
    with pytest.raises(DefendotronError, match="would lose the decisions"):
        show(path, save=tmp_path / "u.bif")


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("adbot", {}, "undirected edges A -- H"),
        (pd.DataFrame({"X": np.arange(40) / 7, "Y": [0, 1] * 20}), {"graph": "X -> Y"}, "bin edges of X"),
        (
            pd.DataFrame({"A": [0, 1], "B": [0, 1], "C": [0, 1]}),
            {"graph": "A -> C <- B"},
            "unobserved parent configurations of C",
        ),
        ("adbot", {"graph": "A -> H; A <-> H"}, "hidden common causes"),
        ("sevh", {"hidden": "S"}, "hidden: S"),
        ("afterschool", {}, "lose the equations"),
    ],
)
def test_save_model_rejects_lossy_format(tmp_path, source, options, message):
    with pytest.raises(DefendotronError, match=message):
        show(source, save=tmp_path / "m.bif", **options)
    assert not list(tmp_path.iterdir())


def test_save_model_never_overwrites_input(tmp_path):
    path = write_file(tmp_path, "m.bif", BIF)
    (tmp_path / "link.bif").symlink_to(path)
    with pytest.raises(DefendotronError, match="is an input"):
        show(path, save=tmp_path / "link.bif")
    assert path.read_text() == BIF


def test_save_drawing_escapes_node_names(tmp_path):
    names = ["<script>x</script>", 'a "b" \\N', "&lt;", "--> ]]>", "A:port"]
    network = random_network(0, graph=Graph(directed_edges=[(names[0], name) for name in names[1:]]))
    for suffix in (".svg", ".dot", ".png"):
        show(network, save=tmp_path / f"g{suffix}")
    text_elements = ElementTree.parse(tmp_path / "g.svg").iter("{http://www.w3.org/2000/svg}text")
    assert sorted(text.text for text in text_elements) == sorted(names)
    assert Graph((tmp_path / "g.dot").read_text(encoding="utf-8")) == network.graph
    assert (tmp_path / "g.png").read_bytes().startswith(b"\x89PNG")


def test_repr_html_contains_table_and_svg():
    assert "<svg" in Graph("A -> B")._repr_svg_()
    assert all(tag in show("sevh")._repr_html_() for tag in ("<svg", "<table"))
