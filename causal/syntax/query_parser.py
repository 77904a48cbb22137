"""One query grammar for the three levels of Pearl's causal hierarchy.

`P(H=1 | V=1)` is observational, `P(H=1 | do(V=1))` is interventional, and `P(H[V=0]=0 | V=1, H=1)` is counterfactual:
square brackets give the intervention that defines a variable's world. A target without a state requests its
distribution, and `E[...]` an expectation.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from causal.exceptions import InvalidParameterError
from causal.syntax.grammar import Grammar
from causal.syntax.identifiers import QUOTED_PATTERN, quote_name, unquote_name

MAX_QUERY_LENGTH = 100_000


@dataclass(frozen=True)
class Event:
    """The event `name relation state`, or only the variable if `state` is None.

    `world` is the intervention under which the variable is evaluated. It is empty for the factual world.
    """

    name: str
    state: str | None = None
    world: tuple[tuple[str, str], ...] = ()
    relation: str = "="

    def __str__(self) -> str:
        world = ", ".join(f"{quote_name(name)}={quote_name(state)}" for name, state in self.world)
        comparison = "" if self.state is None else self.relation + quote_name(self.state)
        return quote_name(self.name) + (f"[{world}]" if world else "") + comparison


@dataclass(frozen=True)
class ParsedQuery:
    """The syntax tree of `P(targets | do(interventions), evidence)`, or of the corresponding expectation.

    >>> query = parse_query("P(H = 1 | S=1, do(V=1))")
    >>> print(query, "is at level", query.level)
    P(H=1 | do(V=1), S=1) is at level 2
    """

    targets: tuple[Event, ...]
    evidence: tuple[Event, ...] = ()
    interventions: tuple[Event, ...] = ()
    is_expectation: bool = False

    @property
    def level(self) -> int:
        """1 for an observational query, 2 for an interventional one, and 3 for a counterfactual one."""
        if any(event.world for event in self.targets + self.evidence):
            return 3
        return 2 if self.interventions else 1

    @property
    def names(self) -> tuple[str, ...]:
        """Every variable that the query mentions."""
        events = self.targets + self.interventions + self.evidence
        world_names = [name for event in events for name, _ in event.world]
        return tuple(dict.fromkeys([event.name for event in events] + world_names))

    @property
    def intervened_names(self) -> tuple[str, ...]:
        """Every variable that is intervened on, in any world."""
        world_names = [name for event in self.targets + self.evidence for name, _ in event.world]
        return tuple(dict.fromkeys([event.name for event in self.interventions] + world_names))

    def require_states(self) -> None:
        """Raise InvalidParameterError if a condition has no state. Such a query has an estimand but no value."""
        for event in self.interventions + self.evidence:
            if event.state is None:
                raise InvalidParameterError(f"{event} needs a state to the right of the bar, as in {event}=1.")

    def __str__(self) -> str:
        conditions = ", ".join([*(f"do({event})" for event in self.interventions), *map(str, self.evidence)])
        body = ", ".join(map(str, self.targets)) + (f" | {conditions}" if conditions else "")
        return f"E[{body}]" if self.is_expectation else f"P({body})"


def parse_query(text: str | ParsedQuery) -> ParsedQuery:
    """Return the syntax tree of `text`. Raises InvalidParameterError if it is malformed."""
    if isinstance(text, ParsedQuery):
        return text
    query: ParsedQuery = _GRAMMAR.parse(str(text))
    return query


def _build_interventions(events: Iterable[Event]) -> tuple[Event, ...]:
    interventions: dict[str, Event] = {}
    for event in events:
        if event.world or event.relation != "=":
            raise InvalidParameterError(f"An intervention sets a variable to one state, which {event} does not.")
        if (first := interventions.setdefault(event.name, event)) != event:
            raise InvalidParameterError(
                f"An intervention cannot set {event.name} to both {first.state} and {event.state}."
            )
    return tuple(interventions.values())


def _build_world(*events: Event) -> tuple[tuple[str, str], ...]:
    for event in events:
        if event.state is None:
            raise InvalidParameterError(f"[{event}] needs a state, as in [{event}=0].")
    return tuple(sorted((event.name, str(event.state)) for event in _build_interventions(events)))


def _build_event(
    name: str, world: tuple[tuple[str, str], ...] | None, relation: str | None, state: str | None
) -> Event:
    relation = "=" if relation in (None, "==") else str(relation)
    return Event(unquote_name(name), None if state is None else unquote_name(state), world or (), relation)


def _build_query(
    targets: tuple[Event, ...], conditions: tuple[Event | tuple[Event, ...], ...] | None, is_expectation: bool = False
) -> ParsedQuery:
    """Build a query. Each of `conditions` is an observed event, or the tuple of events inside one `do(...)`."""
    conditions = conditions or ()
    evidence = tuple(condition for condition in conditions if isinstance(condition, Event))
    interventions = _build_interventions(event for group in conditions if isinstance(group, tuple) for event in group)
    if is_expectation and (len(targets) > 1 or targets[0].state is not None):
        raise InvalidParameterError(
            "E[...] takes one variable with no state, as in E[Y | X=1]. For an event, use P(...)."
        )
    return ParsedQuery(targets, evidence, interventions, is_expectation)


_BARE_NAME_PATTERN = r"""[^\s,()\[\]|=<>!"'](?:[^,()\[\]|=<>!"]*[^\s,()\[\]|=<>!"])?"""
_GRAMMAR = Grammar(
    description="question",
    rules=rf"""
        ?start: "P"i "(" events ["|" conditions] ")" -> probability
              | "E"i "[" events ["|" conditions] "]" -> expectation
              | "E"i "(" events ["|" conditions] ")" -> expectation
        conditions: (event | intervention) ("," (event | intervention))*
        ?intervention: _DO events ")"
        events: event ("," event)*
        event: NAME [world] [RELATION NAME] | SIMPLE_EVENT -> simple_event
        world: "[" event ("," event)* "]"
        _DO.2: /do\s*\(/i
        // The commonest event is a single token, because lexing dominates the run time of a small query.
        SIMPLE_EVENT.1: /\w+=\w+(?=[,)\]]| \|)/
        RELATION: /[<>!=]=|[=<>]/
        NAME: /{QUOTED_PATTERN}|{_BARE_NAME_PATTERN}/
        %ignore /\s+/
    """,
    builders={
        "probability": _build_query,
        "expectation": lambda targets, conditions: _build_query(targets, conditions, is_expectation=True),
        "conditions": lambda *children: children,
        "events": lambda *children: children,
        "event": _build_event,
        "simple_event": lambda token: Event(*token.split("=")),
        "world": _build_world,
    },
    hint='A question looks like P(H=1 | do(V=1), S=1) or E[Y | X=1]. Quote odd names and states: P(Income="<=50K").',
    max_length=MAX_QUERY_LENGTH,
)
