"""The progress bar: one line on standard error, on a terminal only, shown after a delay and erased at the end.

Tasks nest, and the bar shows the innermost one. Worker threads and worker processes never draw.
"""

import sys
import threading
from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from causal.formatting import escape_control_characters

Item = TypeVar("Item")

DELAY_SECONDS = 2.0
_REFRESH_SECONDS = 0.1


@dataclass(eq=False)
class Task:
    """A unit of work. The bar pulses if `total` is None."""

    description: str
    total: float | None = None
    completed: float = 0


class _Display:
    """The active tasks, outermost first, and the thread that draws them while there are any."""

    def __init__(self) -> None:
        self._tasks: list[Task] = []
        self._stopped = threading.Event()
        self._thread = threading.Thread()

    def add_task(self, task: Task) -> None:
        self._tasks.append(task)
        if len(self._tasks) == 1:
            self._stopped.clear()
            self._thread = threading.Thread(target=self._draw_bar, daemon=True)
            self._thread.start()

    def remove_task(self, task: Task) -> None:
        self._tasks.remove(task)
        if not self._tasks:
            self._stopped.set()
            self._thread.join()

    def _draw_bar(self) -> None:
        if self._stopped.wait(DELAY_SECONDS):
            return
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

        console = Console(stderr=True, force_terminal=True)
        if console.is_dumb_terminal:
            return
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TimeRemainingColumn(),
        )
        with Progress(
            *columns, console=console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
        ) as bar:
            shown_task = None
            while innermost := self._tasks[-1:]:
                (task,) = innermost
                if task is not shown_task:
                    for task_id in bar.task_ids:
                        bar.remove_task(task_id)
                    bar.add_task(
                        escape_control_characters(task.description), total=task.total, completed=int(task.completed)
                    )
                    shown_task = task
                bar.update(bar.task_ids[0], completed=task.completed, refresh=True)
                self._stopped.wait(_REFRESH_SECONDS)


_DISPLAY = _Display()


@contextmanager
def show_progress(description: str, total: float | None = None) -> Iterator[Task]:
    """Show a task for the duration of the block. The caller may update its `completed`, out of `total`."""
    task = Task(description, total)
    if not _can_draw():
        yield task
        return
    _DISPLAY.add_task(task)
    try:
        yield task
    finally:
        _DISPLAY.remove_task(task)


def track_progress(iterable: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """Yield the items of `iterable`, and count them on the bar. `total` defaults to its length, if it has one.

    >>> list(track_progress("ab", "Fitting"))
    ['a', 'b']
    """
    with show_progress(description, len(iterable) if total is None and isinstance(iterable, Sized) else total) as task:
        for item in iterable:
            yield item
            task.completed += 1


def _can_draw() -> bool:
    if not (sys.stderr and sys.stderr.isatty() and threading.current_thread() is threading.main_thread()):
        return False
    from multiprocessing import parent_process

    return parent_process() is None
