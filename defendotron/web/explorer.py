"""`explore`: a local web page for interactive queries."""

from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec
from threading import Thread
from typing import Any, Unpack

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidParameterError, check_integer
from causal.formatting import format_list
from causal.syntax.identifiers import AssignmentLike, NamesLike, parse_names
from defendotron.api.sources import open_source
from defendotron.decisions.stages import OrderLike
from defendotron.decisions.utility import UtilityLike, parse_utility
from defendotron.models.options import Source, SourceOptions
from defendotron.rendering.blocks import Block
from defendotron.results.base import Result
from defendotron.web.views.state import INITIAL_STATES, ExplorerModel, InitialState


class Explorer(Result):
    """A running server. It stops at `close`, or when the process exits."""

    url: str
    _server: Any
    _thread: Thread

    def render_blocks(self) -> Iterator[Block]:
        yield f"The explorer is at {self.url}"

    def wait(self) -> None:
        """Serve until Ctrl-C."""
        self._thread.join()

    def close(self) -> None:
        self._server.trigger.pull_trigger(lambda: self._server.asyncore.close_all(self._server._map))
        self._thread.join()
        self._server.task_dispatcher.shutdown()


def explore(
    source: Source = None,
    *,
    port: int = 0,
    decision: NamesLike = None,
    utility: UtilityLike = None,
    given: AssignmentLike = None,
    order: OrderLike = None,
    **options: Unpack[SourceOptions],
) -> Explorer:
    """Start the explorer on the loopback interface.

    Args:
        source: A table, a model or a bundled example. By default, all bundled examples are offered.
        port: The TCP port. 0 selects any free one.
        decision: The initial decision variables of the Decide view, as in `decide`.
        utility: Its initial utility.
        given: Its initial evidence.
        order: Its order of decisions and observations.
        **options: The source options of `load`.

    Returns:
        The running server, with `url`, `wait()` and `close()`. In a script, call `wait()`.

    Raises:
        InvalidParameterError: `port` is in use, an option is given without `source`, or Flask is not installed.
    """
    check_integer(port, "port", minimum=0, maximum=65535)
    if not (find_spec("flask") and find_spec("waitress")):
        raise InvalidParameterError(
            "The explorer needs Flask and waitress. Install them with: pip install flask waitress"
        )
    from defendotron.web.server import LOOPBACK, bind_server  # Imports Flask.

    decide_keywords = {"decision": decision, "utility": utility, "given": given, "order": order}
    decide_keywords = {keyword: value for keyword, value in decide_keywords.items() if value is not None}
    if source is not None:
        explorer_models = [_build_explorer_model(source, decide_keywords, options)]
    elif decide_keywords or options:
        raise InvalidParameterError(
            f"{format_list(map(format_parameter, [*decide_keywords, *options]))} can only be used with a SOURCE."
        )
    else:
        explorer_models = [
            ExplorerModel(open_source(name, {}), initial_state) for name, initial_state in INITIAL_STATES.items()
        ]
    server = bind_server(explorer_models, port)
    thread = Thread(target=server.run, daemon=True)
    thread.start()
    return Explorer(url=f"http://{LOOPBACK}:{server.effective_port}/", _server=server, _thread=thread)


def _build_explorer_model(source: Source, decide_keywords: dict[str, Any], options: SourceOptions) -> ExplorerModel:
    required_columns = [
        *parse_names(decide_keywords.get("decision")),
        *(term.name for term in parse_utility(decide_keywords.get("utility"))),
    ]
    model = open_source(source, options, required_columns)
    initial_state = INITIAL_STATES[model.name] if model.description else InitialState("twin" if model.scm else "see")
    return ExplorerModel(
        model, replace(initial_state, view="decide", decide=decide_keywords) if decide_keywords else initial_state
    )
