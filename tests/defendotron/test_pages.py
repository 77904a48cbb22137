import json
import re
import shlex
import socket
from html import unescape
from urllib.request import urlopen

import pandas as pd
import pytest
from pytest import approx

from defendotron import DefendotronError, decide, explore, load, report
from defendotron.web.server import create_application
from defendotron.web.views.state import INITIAL_STATES, ExplorerModel, InitialState

MARKUP = pd.DataFrame(
    [
        (size, ad, buy, 10 + 30 * ((size == "big") == (ad == "A")) * buy)
        for size in ("big", '"><blink>')
        for ad in "AB"
        for buy in (0, 1)
    ],
    columns=["<script>size", "Ad", "Buy", "n"],
)
MARKUP_GRAPH = '"<script>size" -> Buy <- Ad'


@pytest.fixture(scope="module")
def client():
    return create_application(
        [ExplorerModel(load(name).source, initial_state) for name, initial_state in INITIAL_STATES.items()]
    ).test_client()


def find_commands(page):
    return [shlex.split(unescape(line))[1:] for line in re.findall(r"<pre[^>]*>(defendotron .*?)</pre>", page)]


def test_report_leads_with_recommendation_and_is_self_contained(tmp_path):
    result = report("adbot", decision="Ad1,Ad2", utility="S: 0=0, 1=1776, 2=500", out=tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert result.meu == approx(746.8, abs=0.3)
    assert re.search("<h1>Choose Ad1=1, Ad2=0. The expected utility is 746", page)
    assert all(
        phrase in page
        for phrase in ["95% confidence interval", "direction unsettled", "1,000,000 rows", "stand-in", "pgmpy 1."]
    )
    assert not re.search(r"\b(src|href)=|url\(|@import", page)


def test_report_command_line_reproduces_page(tmp_path, command):
    MARKUP.to_csv(tmp_path / "my $log.csv", index=False)
    out, given = tmp_path / "r.html", {"<script>size": "big"}
    options = {
        "count": "n",
        "tiers": [["<script>size", "Ad"], ["Buy"]],
        "forbid": [("Ad", "<script>size")],
        "prior": 0.5,
    }
    report(
        tmp_path / "my $log.csv",
        decision=["Ad"],
        utility={"Buy": {0: 0, 1: 10}},
        given=given,
        out=out,
        seed=3,
        **options,
    )
    page = out.read_text(encoding="utf-8")
    out.unlink()
    assert command(*find_commands(page)[0]).status == 0
    assert out.read_text(encoding="utf-8").partition("To repeat")[0] == page.partition("To repeat")[0]


def test_report_error_keeps_existing_file(tmp_path):
    (tmp_path / "r.html").write_text("old")
    with pytest.raises(DefendotronError, match="no state"):
        report("audience", decision="Ad", utility="Click: no=0, yes=10", given="Age=7", out=tmp_path / "r.html")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_pages_escape_markup_in_names(tmp_path):
    model = load(MARKUP, count="n", graph=MARKUP_GRAPH)
    report(model, decision="Ad", utility="Buy", out=tmp_path / "r.html")
    client = create_application(
        [ExplorerModel(model.source, InitialState(decide={"decision": "Ad", "utility": "Buy"}))]
    ).test_client()
    urls = [
        "/see?do:Ad=A",
        "/decide",
        "/twin",
        "/see?see:<script>size=<blink>",
        "/decide?edited=1&decision=<script>size2",
    ]
    for page in [(tmp_path / "r.html").read_text(encoding="utf-8"), *(client.get(url).text for url in urls)]:
        assert "&lt;script&gt;size" in page
        assert "<script>" not in page
        assert "<blink>" not in page


@pytest.mark.parametrize("name", INITIAL_STATES)
def test_views_bundled_example_shows_runnable_command(client, command, name):
    pages = [client.get(f"/{view}?source={name}") for view in ("see", "decide", "twin")]
    assert [page.status_code for page in pages] == [200] * 3
    commands = [arguments for page in pages for arguments in find_commands(page.text)]
    assert commands
    assert [command(*arguments).status for arguments in commands] == [0] * len(commands)


def test_apply_sliders_downloaded_model_matches_page(client, tmp_path):
    state = {
        "source": "audience",
        "edited": 1,
        "decision": "Ad",
        "outcome": "Click",
        "u:Click=yes": 10,
        "P(Age=old)": 0.2,
    }
    assert "$6.80" in client.get("/decide", query_string=state).text
    (tmp_path / "edited.json").write_bytes(client.get("/edited.json", query_string=state).data)
    assert decide(tmp_path / "edited.json", decision="Ad", utility="Click: no=0, yes=10").meu == approx(
        0.8 * 8 + 0.2 * 2
    )


def test_inference_view_zero_probability_evidence_shows_message(client):
    page = client.get("/see?source=oil&see:Test=no&see:Result=open")
    assert page.status_code == 200
    assert "is impossible" in page.text
    assert 'aria-label="see Test=yes"' in page.text


def test_server_untrusted_host_is_rejected(client):
    assert client.get("/see", headers={"Host": "localhost:8000"}).status_code == 200
    assert client.get("/see", headers={"Host": "rebound.example"}).status_code == 400


def test_server_file_path_in_url_is_not_found(client, tmp_path):
    (tmp_path / "other.json").write_text(json.dumps({}))
    assert client.get("/see", query_string={"source": tmp_path / "other.json"}).status_code == 404
    assert client.get("/static/../server.py").status_code == 404


def test_explore_listens_on_loopback_until_closed():
    explorer = explore("sevh")
    host, port = explorer._server.socket.getsockname()
    with urlopen(explorer.url) as response:
        assert (host, response.status) == ("127.0.0.1", 200)
    with pytest.raises(DefendotronError, match="another port"):
        explore("sevh", port=port)
    explorer.close()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((host, port))


def test_counterfactual_view_network_carries_over_nondescendants(client):
    page = client.get("/twin?source=sevh&edited=1&see:E=1&see:V=1&see:H=1&had=V&been=0&ask=H").text
    labels = re.findall(r">(\w = .)</text>", page)
    assert labels == ["S = ?", "S = ?", "E = 1", "E = 1", "V = 1", "V = 0", "H = 1", "H = ?"]


@pytest.mark.parametrize("view", ["see", "decide?edited=1&decision=Ad&outcome=Buy"])
def test_views_table_shows_preprocessing_report(view):
    frame = pd.DataFrame({"id": [f"p{n}" for n in range(60)], "Ad": ["A", "B", "b "] * 20, "Buy": [0, 1] * 30})
    page = create_application([ExplorerModel(load(frame).source, InitialState())]).test_client().get(f"/{view}").text
    assert "From 60 rows. Set aside: id" in page
