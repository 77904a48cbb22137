"""A model in the explorer, and the initial state of its views."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import urlencode

from defendotron.models.sources import ModelSource
from defendotron.rendering.plots import draw_svg
from defendotron.web.command_line import format_command_line
from defendotron.web.views.layout import Layout, compute_layout


@dataclass(frozen=True)
class InitialState:
    """`decide` holds keywords of that function. `twin` and each of the `presets` hold URL parameters."""

    view: str = "see"
    presets: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    decide: Mapping[str, Any] = field(default_factory=dict)
    twin: Mapping[str, str] = field(default_factory=dict)
    unit: str = ""


INITIAL_STATES = {
    "sevh": InitialState(
        presets={
            "Fork: see S=1": {"see:S": "1", "ask": "E"},
            "… and V=1 adds nothing": {"see:S": "1", "see:V": "1", "ask": "E"},
            "Explaining away: see H=1": {"see:H": "1", "ask": "V"},
            "… and E=1 points to V": {"see:H": "1", "see:E": "1", "ask": "V"},
            "Seeing against doing": {"do:V": "1", "ask": "H"},
        },
        decide={"decision": "E", "utility": ["H: 0=0, 1=-100", "E: 0=0, 1=-15"]},
        twin={"see:V": "1", "see:H": "1", "had": "V", "been": "0", "ask": "H"},
    ),
    "sprinkler": InitialState(
        presets={"Seeing against doing": {"do:Sprinkler": "on", "ask": "Grass"}},
        decide={"decision": "Sprinkler", "utility": ["Grass: dry=0, wet=10", "Sprinkler: off=0, on=-3"]},
    ),
    "audience": InitialState(
        view="decide",
        decide={"decision": "Ad", "utility": "Click: no=0, yes=10"},
        twin={"see:Ad": "A", "see:Click": "yes", "had": "Ad", "been": "B", "ask": "Click"},
        unit="$",
    ),
    "adbot": InitialState(view="decide", decide={"decision": "Ad1,Ad2", "utility": "S: 0=0, 1=1776, 2=500"}),
    "oil": InitialState(
        view="decide",
        decide={
            "decision": "Test,Drill",
            "utility": ["Payoff: loss=-70, nothing=0, gain=50, gusher=200", "Test: yes=-10, no=0"],
            "order": "Test < Result < Drill",
        },
    ),
    "casino": InitialState(decide={"decision": "Machine", "utility": "Win"}),
    "afterschool": InitialState(
        view="twin", twin={"see:X": "1", "see:Z": "2", "see:Y": "-2", "had": "X", "been": "3", "ask": "Y"}
    ),
    "campaign": InitialState(view="twin", twin={"had": "ad_spend", "been": "3", "ask": "revenue"}),
}


@dataclass(frozen=True)
class ExplorerModel:
    model: ModelSource
    initial_state: InitialState

    def build_url(self, view: str, parameters: Mapping[str, str] | None = None) -> str:
        return f"/{view}?{urlencode({'source': self.model.name, **(parameters or {})}, safe=':')}"

    def format_command(self, name: str, *arguments: str, **options: Any) -> str:
        return format_command_line(name, self.model.origin, *arguments, **options, **self.model.keywords)

    @property
    def is_discrete(self) -> bool:
        return self.model.scm is None or self.model.scm.is_discrete

    @cached_property
    def states(self) -> dict[str, tuple[str, ...]]:
        """The states of each variable, in topological order. A continuous variable has none."""
        names = [
            name for name in self.model.find_candidate_graphs().graphs[0].topological_order if name in self.model.names
        ]
        return {name: self.model.variables[name].states if self.is_discrete else () for name in names}

    @cached_property
    def graph_svg(self) -> str:
        return draw_svg(self.model.specified_graph or self.model.discover_structure())

    @cached_property
    def layout(self) -> Layout:
        return compute_layout(self.model, self.states)


def get_url_assignment(parameters: Mapping[str, str], prefix: str) -> dict[str, str]:
    """Return the evidence (`prefix` "see") or the interventions ("do") of a URL."""
    return {
        key.removeprefix(f"{prefix}:"): state
        for key, state in parameters.items()
        if key.startswith(f"{prefix}:") and state
    }
