"""`Defendotron.from_pickle` on the files that `make_pickles.py` wrote with release 0.1.0."""

import json
import pickle
from pathlib import Path

import pandas as pd
import pytest
from pytest import approx
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from causal.exceptions import InvalidDataError
from defendotron import Defendotron, Graph

DIRECTORY = Path(__file__).with_name("model_files") / "pickles-0.1.0"
EXPECTED = json.loads((DIRECTORY / "expected.json").read_text())
RECORDS = pd.DataFrame({"Member": [0, 1], "Income": [25.0, 55.0]})


@pytest.mark.parametrize("name", EXPECTED)
def test_from_pickle_legacy_file_reproduces_released_results(name, tmp_path):
    migrated = Defendotron.from_pickle(DIRECTORY / f"{name}.pkl")
    (tmp_path / "current.pkl").write_bytes(pickle.dumps(migrated))
    for estimator in (migrated, Defendotron.from_pickle(tmp_path / "current.pkl")):
        assert (estimator.meu()[1], estimator.vpi("Member")) == approx((EXPECTED[name]["meu"], EXPECTED[name]["vpi"]))
        assert estimator.predict(RECORDS)["Offer"].tolist() == EXPECTED[name]["actions"]


def test_from_pickle_legacy_table_keeps_parameters_and_network_estimator():
    params = Defendotron.from_pickle(DIRECTORY / "table.pkl").get_params()
    assert {name: value for name, value in params.items() if value is not None} == {
        "source": "log.csv",
        "decisions": "Offer",
        "utility": ["Sale", "Offer: 0=0, 1=-0.1"],
        "before": ["Member", "Income"],
        "bins": 2,
        "prior": 1,
        "estimator": "network",
    }


def test_from_pickle_legacy_objects_in_parameters_are_converted():
    graph = Defendotron.from_pickle(DIRECTORY / "fit.pkl").get_params()["graph"]
    assert graph == Graph("Member -> Offer -> Sale; Member -> Sale")
    assert clone(Defendotron.from_pickle(DIRECTORY / "loaded.pkl")).meu()[1] == approx(EXPECTED["loaded"]["meu"])


def test_from_pickle_unfitted_legacy_estimator_stays_unfitted():
    estimator = Defendotron.from_pickle(DIRECTORY / "unfitted.pkl")
    assert estimator.get_params()["before"] == "Member"
    with pytest.raises(NotFittedError):
        estimator.predict(RECORDS)


@pytest.mark.parametrize(
    "content", [b"", b"A,B\n0,1\n", pickle.dumps([1]), (DIRECTORY / "fit.pkl").read_bytes()[:500]], ids=len
)
def test_from_pickle_other_file_raises(content, tmp_path):
    (tmp_path / "other.pkl").write_bytes(content)
    with pytest.raises(InvalidDataError, match="of a Defendotron"):
        Defendotron.from_pickle(tmp_path / "other.pkl")


def test_pickle_names_public_class():
    assert pickle.dumps(Defendotron, protocol=0).startswith(b"cdefendotron\nDefendotron\n")
