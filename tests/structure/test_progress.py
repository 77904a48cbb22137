"""The progress bar, drawn on a fake terminal."""

import io
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from defendotron.cli import main
from structure import progress
from structure.progress import show_progress, track_progress

ERASE_LINE = "\x1b[2K"


class FakeTerminal(io.StringIO):
    def __init__(self):
        super().__init__()
        self.changed = threading.Condition()

    def isatty(self):
        return True

    def write(self, text):
        with self.changed:
            self.changed.notify_all()
            return super().write(text)

    def wait_for_text(self, text):
        with self.changed:
            assert self.changed.wait_for(lambda: text in self.getvalue(), timeout=60)


def install_terminal(monkeypatch, delay_seconds=0):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "DELAY_SECONDS", delay_seconds)
    monkeypatch.setattr("sys.stderr", terminal := FakeTerminal())
    return terminal


def count_started_threads(description="Fitting"):
    threads = set(threading.enumerate())
    with show_progress(description):
        return len(set(threading.enumerate()) - threads)


def test_track_progress_shows_innermost_task_and_erases_it_after_error(monkeypatch):
    terminal = install_terminal(monkeypatch)
    with pytest.raises(ZeroDivisionError), show_progress("Running"):
        for index in track_progress(range(4), "Fitting [/x]"):
            terminal.wait_for_text(f"{25 * index}%")
            1 / (2 - index)
    assert "Fitting [/x]" in terminal.getvalue()
    assert terminal.getvalue().endswith(ERASE_LINE)


def test_show_progress_before_delay_writes_nothing(monkeypatch):
    terminal = install_terminal(monkeypatch, delay_seconds=3600)
    assert count_started_threads() == 1
    assert terminal.getvalue() == ""


def test_show_progress_without_terminal_or_main_thread_draws_nothing(monkeypatch):
    monkeypatch.setattr("sys.stderr", io.StringIO())
    assert count_started_threads() == 0
    install_terminal(monkeypatch, delay_seconds=3600)
    with ThreadPoolExecutor(1) as executor:
        assert executor.submit(count_started_threads).result() == 0


@pytest.mark.parametrize(("flags", "expected_count"), [([], 1), (["--interactive"], 0)])
def test_run_shows_bar_unless_interactive(monkeypatch, flags, expected_count):
    def raise_thread_count(threads, **options):
        raise LookupError(len(set(threading.enumerate()) - threads))

    install_terminal(monkeypatch, delay_seconds=3600)
    monkeypatch.setattr(
        main.cli.commands["gather"], "callback", partial(raise_thread_count, set(threading.enumerate()))
    )
    with pytest.raises(LookupError, match=str(expected_count)):
        main.run_command_line(["gather", "oil", *flags])
