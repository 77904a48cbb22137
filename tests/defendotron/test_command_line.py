import inspect
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import defendotron
from defendotron.cli.commands import cli
from defendotron.models.options import SourceOptions

PROGRAM = [sys.executable, "-m", "defendotron"]
ROOT = Path(__file__).parents[2]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and devices")


@pytest.mark.parametrize("name", cli.commands)
def test_commands_options_match_api_keywords(name):
    keywords = set(inspect.signature(getattr(defendotron, name)).parameters)
    keywords |= set(SourceOptions.__annotations__) if "options" in keywords else set()
    assert {parameter.name for parameter in cli.commands[name].params} - {"json"} <= keywords


@pytest.mark.parametrize("name", cli.commands)
def test_help_example_uses_listed_options(command, name):
    assert f"defendotron {name}" in command("--help").out
    text = command(name, "--help").out
    assert all(f"\n  {word} " in text for word in shlex.split(cli.commands[name].example) if word.startswith("--"))


def test_run_command_line_repeated_option_accumulates_or_fails(command):
    assert command("separate", "sevh", "V", "E", "--given", "H", "--given", "S") == command(
        "separate", "sevh", "V", "E", "--given", "H,S"
    )
    twice = command("ask", "sevh", "P(H=1)", "--method", "gibbs", "--method", "exact")
    assert (twice.status, twice.err) == (
        2,
        "--method is given twice, as gibbs and as exact. Give it once. See defendotron ask --help.\n",
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["ask", "sevh"], "QUESTION"),
        (["ask", "sevh", "P(H=1", "|", "V=1)"], "quotes"),
        (["ask", "sevh", "P(H)", "--sample", "5"], "--samples"),
        (["ask", "sevh", "P(H)", "--samples", "many"], "many"),
        (["ask", "sevh", "P(H)", "--samples", "2.5"], "whole number"),
        (["aks", "sevh"], "ask"),
        (["--jsno"], "--jsno"),
    ],
)
def test_run_command_line_usage_error_prints_one_line(command, arguments, cause):
    status, out, err = command(*arguments)
    assert (status, out, len(err.splitlines())) == (2, "", 1)
    assert cause in err


def test_ask_small_query_imports_no_slow_library():
    code = "import sys, defendotron; defendotron.ask('sevh', 'P(H=1 | do(V=1))'); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True, cwd=ROOT
    ).stdout.split()
    assert not {"pandas", "pgmpy", "sklearn", "scipy", "sympy", "dowhy", "networkx"} & set(loaded)


def test_run_command_line_escapes_control_characters(command):
    assert "\x1b" not in command("separate", '"A\x1b[2J" -> B', "A\x1b[2J", "B").out
    assert "\\x1b" in command("ask", "sevh", 'P(H="\x1b[2J")').err


@posix_only
def test_main_broken_pipe_exits_silently():
    reader, writer = os.pipe()
    os.close(reader)
    process = subprocess.run([*PROGRAM, "show", "sevh"], stdout=writer, stderr=subprocess.PIPE, cwd=ROOT)
    os.close(writer)
    assert (process.returncode, process.stderr) == (141, b"")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_main_full_disk_prints_one_message():
    with Path("/dev/full").open("w") as full:
        process = subprocess.run([*PROGRAM, "show", "sevh"], stdout=full, stderr=subprocess.PIPE, text=True, cwd=ROOT)
    assert process.returncode == 2
    assert process.stderr.splitlines() == ["No space left on device."]


@posix_only
def test_main_interrupt_leaves_no_partial_file(tmp_path):
    arguments = [*PROGRAM, "simulate", "sevh", "--rows", "100000000", "--out", tmp_path / "rows.csv"]

    def restore_sigint():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(arguments, stderr=subprocess.PIPE, cwd=ROOT, preexec_fn=restore_sigint) as process:
        while process.poll() is None and not any(path.stat().st_size for path in tmp_path.glob("*/rows.csv")):
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        assert (process.wait(), process.stderr.read()) == (130, b"")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("path", ["causal.py", "structure.py", "structure/__init__.py"])
def test_import_shadowed_package_names_the_file(tmp_path, path):
    (tmp_path / path).parent.mkdir(exist_ok=True)
    (tmp_path / path).touch()
    (tmp_path / "script.py").write_text("import defendotron")
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    process = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True, env=environment)
    message = process.stderr.splitlines()[-1]
    assert f"{tmp_path / Path(path).parts[0]} shadows" in message and "rename it" in message
