"""The `defendotron` program: run a command, print its result, and map errors to exit statuses."""

import gc
import json
import os
import signal
import sys
from contextlib import nullcontext
from typing import Any, NoReturn

import click

from causal.diagnostics import use_parameter_formatter
from causal.exceptions import DefendotronError, check_known
from causal.formatting import escape_control_characters
from defendotron.cli.commands import cli, explore
from defendotron.rendering.flags import format_flag
from structure.progress import show_progress

_GC_THRESHOLD = 100_000  # Imports allocate many long-lived objects, which the default of 700 scans repeatedly.
_ERROR_STATUS = 2
_BROKEN_PIPE_STATUS = 141  # What a shell reports for a process that SIGPIPE terminated.
_TERMINATION_SIGNALS = [member for member in signal.Signals if member.name in ("SIGTERM", "SIGHUP")]


def main() -> NoReturn:
    # Arrow's default allocator reserves a gigabyte of address space at once, which fails under a memory limit.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    gc.set_threshold(_GC_THRESHOLD)
    for signal_number in _TERMINATION_SIGNALS:
        if signal.getsignal(signal_number) != signal.SIG_IGN:  # nohup ignores SIGHUP.
            signal.signal(signal_number, _raise_interrupt)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        status = run_command_line(sys.argv[1:])
        sys.stdout.flush()
    except KeyboardInterrupt:
        status = 128 + signal.SIGINT
    except OSError as error:
        message = f"{error.strerror or error}{f': {error.filename}' if error.filename else ''}."
        status = _BROKEN_PIPE_STATUS if isinstance(error, BrokenPipeError) else _report_error(message)
        # Python flushes stdout again at exit, and would report the same error twice.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    gc.freeze()  # Skips the full collections of interpreter shutdown.
    sys.exit(status)


def run_command_line(arguments: list[str]) -> int:
    """Run one command line and return its exit status."""
    name, *command_arguments = arguments or ["--help"]
    try:
        with use_parameter_formatter(format_flag):
            group_context = cli.make_context(cli.name, [name])  # Exits for --help and --version.
            check_known([name], cli.commands, "command")
            command = cli.commands[name]
            return _run_command(command, command.make_context(name, command_arguments, group_context).params)
    except click.exceptions.Exit as early_exit:
        return early_exit.exit_code
    except click.UsageError as error:
        message = error.format_message()
        period = "" if message.endswith((".", "?", "?)")) else "."
        hint = " Put quotes around a value that has spaces." if "extra argument" in message else ""
        help_command = f"defendotron {name}" if name in cli.commands else "defendotron"
        return _report_error(f"{message}{period}{hint} See {help_command} --help.")
    except DefendotronError as error:
        return _report_error(str(error))
    except MemoryError:
        return _report_error("There is not enough memory for this. Use fewer columns or rows, or a larger machine.")


def _raise_interrupt(signal_number: int, frame: object) -> NoReturn:
    """Unwind the stack, which removes temporary files. A closed terminal sends SIGHUP twice, so repeats are ignored."""
    if signal_number != signal.SIGTERM:
        signal.signal(signal_number, signal.SIG_IGN)
    raise KeyboardInterrupt


def _run_command(command: click.Command, parameters: dict[str, Any]) -> int:
    assert command.callback is not None
    options = {name: value for name, value in parameters.items() if value is not None and value is not False}
    as_json = options.pop("json", False)
    # An interactive command prompts on stderr, so only its tracked steps have a progress bar.
    with nullcontext() if options.get("interactive") else show_progress(f"Running {command.name}"):
        result = command.callback(**options)
    print(json.dumps(result.to_dict(), allow_nan=False) if as_json else result, flush=True)
    if command is explore:
        result.wait()
    return int(result.exit_status)


def _report_error(message: str) -> int:
    print(escape_control_characters(message), file=sys.stderr)
    return _ERROR_STATUS
