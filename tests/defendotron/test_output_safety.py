import os
import signal
import subprocess
import sys
import time

import pytest

from defendotron import DefendotronError, experiment, report, simulate
from structure.experiments.checkpoint import lock_directory
from structure.io import writer


def test_report_other_extension_keeps_file(tmp_path):
    (tmp_path / "out.csv").write_text("A\n1\n")
    with pytest.raises(DefendotronError, match=r"\.html"):
        report("audience", decision="Ad", utility="Click: no=0, yes=10", out=tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "A\n1\n"


def test_simulate_workbook_limit_is_checked_before_first_cell(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "_build_cell", lambda *arguments: pytest.fail("A cell was written."))
    with pytest.raises(DefendotronError, match="1,048,575"):
        simulate("sevh", rows=1_048_576, out=tmp_path / "out.xlsx")
    assert not list(tmp_path.iterdir())


def test_experiment_locked_directory_raises(tmp_path):
    with lock_directory(tmp_path), pytest.raises(DefendotronError, match="Another experiment is running"):
        experiment("sevh", methods="auto", rows=100, repeats=1, out=tmp_path)
    assert not (tmp_path / "settings.json").exists()


@pytest.mark.skipif(not hasattr(signal, "SIGHUP"), reason="requires SIGHUP")
def test_main_sighup_removes_temporary_files(tmp_path):
    command = [sys.executable, "-m", "defendotron", "ask", "-", "P(A=1)"]
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        env={**os.environ, "TMPDIR": str(tmp_path)},
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    ) as process:
        while not list(tmp_path.glob("*/table")) and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(signal.SIGHUP)
        assert process.wait(30) == 130
    assert not list(tmp_path.iterdir())
