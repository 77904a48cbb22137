import gzip
from itertools import product

import numpy as np
import pandas as pd
import pyagrum
import pytest
from pyagrum import influence_diagram
from pytest import approx

from causal.exceptions import InvalidDataError, InvalidParameterError, ResourceLimitError
from causal.factors.factor import Factor
from causal.factors.variable import Variable
from causal.networks.bayesian_network import BayesianNetwork
from defendotron import ask, decide, load, show
from defendotron.formats.registry import read_model, save_model
from defendotron.models.sources import NetworkSource
from tests.brute_force import random_network
from tests.defendotron.test_formats import BIF, FORMATS, UMBRELLA, assert_networks_equal, write_file

NAMES = ["table1", "lymph_node", "table", "default", "node", "variable", "property", "net", "Größe", "a-b", "Utility1"]
STATES = ["yes", "not said", "<=50K", "a, b", "(0, 1]", "5%", "1e3", "01", "a//b", "R&D", "é", "default", "x;y"]
NET = """class Launch { inputs = (); node_size = (80 40);
discrete node Demand { label = "a \\"node\\"; 5% {x}"; subtype = number; states = ("" ""); state_values = (10 20); }
decision Launch { states = ("no" "yes"); }  % a comment
utility Profit { }
potential (Demand |) { data = (0.6 % low
  0.4); }
potential (Profit | Launch Demand) { data = ((0 0) (-50 1E2)); } }"""


def generate_model(seed, has_decisions):
    rng, network = np.random.default_rng(seed), random_network(seed, size=5, max_states=4)
    names = dict(zip(network.variables, rng.permutation(NAMES).tolist(), strict=False))
    variables = {
        names[name]: Variable(names[name], tuple(rng.permutation(STATES).tolist()[: len(variable)]))
        for name, variable in network.variables.items()
    }
    cpts = {names[name]: Factor(tuple(map(names.get, axes)), values) for name, (axes, values) in network.cpts.items()}
    decisions = tuple(rng.permutation(list(variables)).tolist()[:2]) if has_decisions else ()
    for name in decisions:
        cpts[name] = Factor(cpts[name].variables, np.full_like(cpts[name].values, 1 / len(variables[name])))
    scopes = [tuple(rng.permutation(list(variables)).tolist()[:size]) for size in (3, 1, 0) if has_decisions]
    utilities = tuple(Factor(axes, rng.normal(0, 1e3, [len(variables[axis]) for axis in axes])) for axes in scopes)
    network = BayesianNetwork(variables, cpts)
    return NetworkSource(
        name="m", network=network, specified_graph=network.graph, decisions=decisions, utilities=utilities
    )


def assert_matches_pyagrum(network, expected):
    assert set(network.variables) == set(expected.names())
    for name, cpt in network.cpts.items():
        assert network.variables[name].states == tuple(expected.variable(name).labels())
        assert np.allclose(cpt.align_axes(expected.cpt(name).names[::-1]), expected.cpt(name).toarray(), atol=1e-5)


@pytest.mark.parametrize("suffix", FORMATS)
def test_save_model_random_models_round_trip(tmp_path, suffix):
    for seed in range(12):
        model = generate_model(seed, has_decisions=seed % 2 and suffix != ".bif")
        save_model(model, tmp_path / f"m{suffix}")
        reloaded = read_model(tmp_path / f"m{suffix}")
        assert_networks_equal(model.network, reloaded.network)
        assert set(reloaded.decisions) == set(model.decisions)
        for expected, actual in zip(model.utilities, reloaded.utilities, strict=True):
            assert (actual.variables, actual.values.tolist()) == (expected.variables, expected.values.tolist())


@pytest.mark.parametrize("suffix", [".bif", ".net", ".bifxml", ".xdsl"])
def test_read_model_file_written_by_pyagrum_matches(tmp_path, suffix):
    pyagrum.initRandom(1)
    expected = pyagrum.fastBN("table1{x|y}->C[1,3]<-lymph_node{p|q|r|s};D{u|v}->C")
    pyagrum.saveBN(expected, str(tmp_path / f"m{suffix}"))
    assert_matches_pyagrum(read_model(tmp_path / f"m{suffix}").network, expected)


@pytest.mark.parametrize("suffix", [".bif", ".net", ".bifxml"])
def test_save_model_file_read_by_pyagrum_matches(tmp_path, suffix):
    network = random_network(1, density=0.7)
    show(network, save=tmp_path / f"m{suffix}")
    assert_matches_pyagrum(network, pyagrum.loadBN(str(tmp_path / f"m{suffix}")))


def test_read_model_xdsl_of_unverified_agrum_version_is_refused(tmp_path):
    text = UMBRELLA.replace("</smile>", '<extensions><genie app="aGrUM 99.0.0"/></extensions></smile>')
    with pytest.raises(InvalidDataError, match="parent order"):
        load(write_file(tmp_path, "m.xdsl", text, "latin-1"))


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_decide_influence_diagram_matches_pyagrum(tmp_path, seed):
    def compute_meu(diagram):
        inference = influence_diagram.ShaferShenoyLIMIDInference(diagram)
        inference.makeInference()
        return inference.MEU()["mean"]

    pyagrum.initRandom(seed)
    diagram = influence_diagram.fastID("*T->R[3]<-O[3]->$U<-*D<-R;T->D;T->$C")
    influence_diagram.saveID(diagram, str(path := tmp_path / "m.bifxml"))
    for name in ("a.xdsl", "b.net", "c.bifxml"):
        show(path, save=(path := tmp_path / name))
        assert decide(path).meu == approx(compute_meu(diagram), rel=1e-4)
    assert compute_meu(influence_diagram.loadID(str(path))) == approx(compute_meu(diagram), rel=1e-4)


def test_decide_unordered_decisions_with_different_observations_is_refused(tmp_path):
    text = NET[:-1] + 'decision Hire { states = ("no" "yes"); } potential (Hire | Demand) { } }'
    path = write_file(tmp_path, "m.net", text)
    with pytest.raises(InvalidParameterError, match="does not order the decisions Launch and Hire"):
        decide(path)
    assert decide(path, order="Launch < Demand < Hire").meu == approx(0.6 * -50 + 0.4 * 100)
    assert decide(path, order="Demand < Hire < Launch").meu == approx(0.4 * 100)


def test_read_model_net_class_with_numbered_states(tmp_path):
    path = write_file(tmp_path, "m.net", NET)
    assert ask(path, "E[Demand]").value == approx(14)
    assert decide(path).meu == approx(0.6 * -50 + 0.4 * 100)


@pytest.mark.parametrize(
    "rows",
    ["default 0.4 0.6; (very low) 0.9 0.1;", '("very low") 0.9, 0.1; default .4, 6e-1;', "table 0.9 0.4 /**/ 0.1 0.6;"],
)
def test_read_model_bif_default_and_table_statements(tmp_path, rows):
    path = write_file(tmp_path, "m.bif", f'{BIF.rpartition("probability")[0]} probability ("B" "A") {{ {rows} }}')
    assert read_model(path).network.cpts["B"].values.tolist() == [[0.9, 0.1], [0.4, 0.6]]


def test_load_gzip_model(tmp_path):
    (path := tmp_path / "m.BIF.gz").write_bytes(gzip.compress(BIF.encode()))
    assert ask(path, "P(B=1 | A=high)").value == approx(0.6)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InvalidDataError, match="truncated"):
        load(path)


@pytest.mark.parametrize("name", ["m.xml", "m.bifxml", "m.bif"])
def test_load_xmlbif_with_namespace_and_no_name(tmp_path, name):
    text = """<BIF VERSION="0.3" xmlns="urn:xmlbif"><NETWORK><VARIABLE><NAME> A </NAME><OUTCOME>no</OUTCOME>
    <OUTCOME>yes</OUTCOME></VARIABLE><DEFINITION><FOR>A</FOR><TABLE>0.8 <!-- no --> 0.2</TABLE></DEFINITION>
    </NETWORK></BIF>"""
    assert ask(write_file(tmp_path, name, text), "P(A=yes)").value == approx(0.2)


def test_read_model_noisy_max_matches_enumeration(tmp_path):
    strengths = {"A": [1, 2, 0], "B": [1, 0]}
    parameters = np.random.default_rng(0).dirichlet(np.ones(3), 6)
    parameters[[2, 4]] = [0, 0, 1]
    states = ['<state id="s0"/>', '<state id="s1"/>', '<state id="s2"/>']
    text = f"""<smile><nodes><cpt id="A">{"".join(states)}<probabilities>.2 .3 .5</probabilities></cpt>
    <cpt id="B">{"".join(states[:2])}<probabilities>.5 .5</probabilities></cpt>
    <noisymax id="Y">{"".join(states)}<parents>A B</parents><strengths>1 2 0 1 0</strengths>
    <parameters>{" ".join(map(str, parameters.flat))}</parameters></noisymax></nodes></smile>"""
    expected = np.zeros((3, 2, 3))
    for a, b, *effects in product(range(3), range(2), range(3), range(3), range(3)):
        rows = [strengths["A"].index(a), 3 + strengths["B"].index(b), 5]
        expected[a, b, min(effects)] += parameters[rows, effects].prod()
    assert read_model(write_file(tmp_path, "m.xdsl", text)).network.cpts["Y"].values == approx(expected)


def test_read_model_oversized_default_row_is_refused(tmp_path):
    names = [f"X{index}" for index in range(60)]
    text = "".join(f"variable {name} {{ type discrete [2] {{ a, b }}; }}" for name in names)
    with pytest.raises(ResourceLimitError, match="X0"):
        load(write_file(tmp_path, "m.bif", f"{text} probability ({' '.join(names)}) {{ default 0.5 0.5; }}"))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("m.xdsl", '<smile><nodes/><dynamic numslices="3"><cpt id="A" order="1"/></dynamic></smile>', "dynamic"),
        ("m.xdsl", '<smile><nodes><cpt id="A" dynamic="plate"/></nodes></smile>', "dynamic"),
        ("m.net", "class A { instance Slice1 : Slice () { } }", "dynamic or object-oriented"),
        ("m.net", "class A { temporal T_A : A { } }", "dynamic or object-oriented"),
        ("m.net", "net { } continuous node X { }", "continuous node"),
        ("m.net", NET.replace("data = ((0 0) (-50 1E2))", "model_data = (Demand * 2)"), "expression"),
        ("m.net", NET.replace("1E2", ""), "Profit has 3 entries where 4 are required"),
        ("m.xml", "<ProbModelXML/>", "probmodelxml"),
        ("m.dne", "bnet m { };", "Netica"),
        ("m.dsc", 'belief network "m"', "DSC"),
        ("m.uai", "BAYES\n1\n2\n", "UAI"),
        ("m.txt", "100\nA\tB\tC\n1.0\n0.3\t1.0\n0.2\t0.1\t1.0\n", "covariance"),
        ("m.csv", pd.DataFrame(np.random.default_rng(0).random((9, 3)), columns=[*"ABC"]).cov().to_csv(), "covariance"),
    ],
)
def test_load_unsupported_format_is_refused_by_name(tmp_path, name, text, message):
    with pytest.raises(InvalidDataError, match=message):
        load(write_file(tmp_path, name, text))


@pytest.mark.parametrize("name", ["formats/dog.bifxml", "formats/WaterSprinkler.bif", "networks/alarm.bif"])
def test_read_model_public_file_matches_pyagrum(reference, name):
    assert_matches_pyagrum(read_model(reference / name).network, pyagrum.loadBN(str(reference / name)))
