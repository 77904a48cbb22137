"""The latency of the explorer and the report."""

import statistics
import tempfile
from pathlib import Path

import defendotron
from benchmarks.inputs import REFERENCE, load_network
from benchmarks.timing import PeerNotInstalledError, Result, run_process
from tests.browser import CHROMIUM, chromium

CLICK = """link => new Promise(done => {
    const start = performance.now();
    const painted = () => requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)));
    new MutationObserver((_, watcher) => { watcher.disconnect(); painted(); })
        .observe(document.getElementById("graph"), {subtree: true, childList: true, attributes: true});
    link.click();
})"""


def measure_click_latency():
    if not CHROMIUM:
        raise PeerNotInstalledError("Chromium is not on PATH")
    explorer = defendotron.explore(load_network("alarm"))
    with chromium() as browser:
        page = browser.new_page()
        page.goto(explorer.url)
        labels = ["see BP=LOW", "see HRBP=HIGH", "do CATECHOL=HIGH", "see SAO2=LOW", "do MINVOLSET=LOW"] * 3
        times = [page.get_by_label(label, exact=True).evaluate(CLICK) for label in labels]
        removed_count = page.locator("path.cut").count()
    explorer.close()
    return Result(removed_count, statistics.median(times) / 1000)


def run_benchmarks(bench):
    def check_removed_edges(removed_count, _):
        assert removed_count == len(load_network("alarm").graph.parents("CATECHOL"))

    bench.compare(
        "a click on alarm in Chromium, until it is painted (median of 15)",
        measure_click_latency,
        check=check_removed_edges,
    )
    with tempfile.TemporaryDirectory() as directory:
        out = Path(directory, "report.html")
        arguments = ["--decision", "Ad1,Ad2", "--utility", "S: 0=0, 1=1776, 2=500", "--out", out]

        def check_report(*_):
            assert "754.19" in out.read_text(encoding="utf-8")

        sample = REFERENCE / "course/adbot-sample-10k.csv"
        bench.compare(
            "command: report on the ad sample",
            lambda: run_process("defendotron", "report", sample, *arguments),
            check=check_report,
        )
