"""The See and do view: posterior marginals under evidence and interventions."""

from collections.abc import Mapping
from typing import Any

from werkzeug.datastructures import MultiDict

from causal.exceptions import DefendotronError, InvalidParameterError
from causal.syntax.query_parser import Event, ParsedQuery
from defendotron.api.load import Model
from defendotron.web.views.state import ExplorerModel, get_url_assignment


def build_inference_context(explorer_model: ExplorerModel, parameters: MultiDict[str, str]) -> dict[str, Any]:
    if not explorer_model.is_discrete:
        raise InvalidParameterError(
            f"{explorer_model.model.name} has continuous variables, which have no bars. Open Twin worlds."
        )
    evidence, interventions = get_url_assignment(parameters, "see"), get_url_assignment(parameters, "do")
    free_variables = [name for name in explorer_model.states if name not in evidence and name not in interventions]
    target = parameters.get("ask") or [*explorer_model.states, *free_variables][-1]
    queries: dict[str, tuple[Mapping[str, str], Mapping[str, str]]] = {"seeing": (evidence | interventions, {})}
    queries |= {"doing": (evidence, interventions)} if interventions else {}
    posteriors, marginals, error_message = {}, {}, ""
    for kind, (given, do) in queries.items():
        try:
            posteriors[kind] = Model(explorer_model.model).ask(
                ParsedQuery((Event(target),), _to_events(given), _to_events(do))
            )
            marginals[kind] = Model(explorer_model.model).marginals(given, do, outcomes=[target])
        except DefendotronError as error:
            error_message = str(error)
    current = {f"see:{name}": state for name, state in evidence.items()} | {
        f"do:{n}": state for n, state in interventions.items()
    }

    def build_link(prefix: str = "", name: str = "", state: str = "", ask: str = parameters.get("ask", "")) -> str:
        """Return the URL that toggles the observation or intervention `name=state`."""
        unchanged = {key: value for key, value in current.items() if key not in (f"see:{name}", f"do:{name}")}
        clicked = {f"{prefix}:{name}": state} if prefix and current.get(f"{prefix}:{name}") != state else {}
        return explorer_model.build_url("see", unchanged | clicked | ({"ask": ask} if ask else {}))

    return {
        "evidence": evidence,
        "interventions": interventions,
        "target": target,
        "posteriors": posteriors,
        "commands": {
            kind: explorer_model.format_command("ask", posterior.question) for kind, posterior in posteriors.items()
        },
        "marginals": marginals,
        "notes": dict.fromkeys(note for result in (*posteriors.values(), *marginals.values()) for note in result.notes),
        "error_message": error_message,
        "layout": explorer_model.layout,
        "build_link": build_link,
        "presets": {
            title: explorer_model.build_url("see", preset)
            for title, preset in explorer_model.initial_state.presets.items()
        },
    }


def _to_events(states: Mapping[str, str]) -> tuple[Event, ...]:
    return tuple(Event(name, state) for name, state in states.items())
