"""`report`: a recommendation as one HTML page that opens offline."""

import platform
from collections.abc import Iterator
from dataclasses import fields
from importlib.metadata import version
from pathlib import Path
from typing import Unpack

import defendotron
from causal.diagnostics import format_parameter
from causal.exceptions import InvalidParameterError, ResourceLimitError
from causal.syntax.identifiers import AssignmentLike, NamesLike, parse_assignment, parse_names
from defendotron.api.decide import decide
from defendotron.api.decision_problem import build_decision_problem
from defendotron.decisions.stages import OrderLike
from defendotron.decisions.utility import UtilityLike
from defendotron.models.options import Source, SourceOptions
from defendotron.models.sources import ModelSource
from defendotron.rendering.blocks import Block
from defendotron.rendering.plots import build_drawing
from defendotron.results.recommendation import Recommendation
from defendotron.web.command_line import format_command_line
from defendotron.web.templating import render_template
from structure.files import FilePath, write_atomically
from structure.options import DEFAULT_SEED

_LIBRARIES = ("numpy", "pandas", "pgmpy", "causal-learn", "scikit-learn")


class Report(Recommendation):
    """The recommendation, and the path `out` of its page."""

    out: str

    def render_all_blocks(self) -> Iterator[Block]:
        yield self.format_headline()
        yield f"Wrote the report to {self.out}."


def report(
    source: Source,
    *,
    decision: NamesLike = None,
    utility: UtilityLike = None,
    given: AssignmentLike = None,
    order: OrderLike = None,
    resamples: int | None = None,
    out: FilePath = "report.html",
    seed: int = DEFAULT_SEED,
    **options: Unpack[SourceOptions],
) -> Report:
    """Write the result of `decide` as one self-contained HTML file.

    Args:
        source: A table, a model or a bundled example.
        decision: The decision variables, as in `decide`.
        utility: The utility, as in `decide`.
        given: The evidence.
        order: The order of sequential decisions and observations.
        resamples: The number of resamples behind the confidence intervals. 0 skips them.
        out: The path of the page, which ends in .html or .htm. It is replaced only if the command succeeds.
        seed: The random seed.
        **options: The source options of `load`.

    Returns:
        The result of `decide`, with the further field `out`.

    Raises:
        DefendotronError: As in `decide`, or `out` is one of the inputs or has another extension.
    """
    for path in (Path(out), Path(out).resolve()):
        if path.suffix.lower() not in (".html", ".htm"):
            raise InvalidParameterError(
                f"A report is HTML, so {format_parameter('out')} must end in .html, and is {path}."
            )
    model = build_decision_problem(source, decision, utility, order, options, parse_assignment(given), seed=seed).source
    with write_atomically(out, model.input_paths) as temporary_path:
        result = decide(
            model, decision=decision, utility=utility, given=given, order=order, resamples=resamples, seed=seed
        )
        problem_keywords = {
            "decision": parse_names(decision),
            "utility": result.utility,
            "given": result.given,
            "order": order,
        }
        printable_options = {name: value for name, value in model.keywords.items() if not name.endswith("_model")}
        command = format_command_line(
            "report",
            model.origin,
            **problem_keywords,
            **printable_options,
            resamples=resamples,
            seed=seed or None,
            out=str(out),
        )
        versions = {"Defendotron": defendotron.__version__, "Python": platform.python_version()}
        versions |= {name: version(name) for name in _LIBRARIES}
        page = render_template(
            "report.html",
            result=result,
            model=model,
            graph=draw_decision_graph(model, result, order, seed),
            command=command,
            versions=versions,
        )
        temporary_path.write_text(page, encoding="utf-8")
    return Report(**{field.name: getattr(result, field.name) for field in fields(Recommendation)}, out=str(out))


def draw_decision_graph(model: ModelSource, result: Recommendation, order: OrderLike, seed: int = DEFAULT_SEED) -> str:
    """Return the SVG of the graph behind a recommendation, or "" if it is too large to draw."""
    candidates = build_decision_problem(
        model, result.decisions, result.utility, order, {}, result.given, seed=seed
    ).candidates
    structure = candidates.discovery or candidates.graphs[0]
    try:
        return build_drawing(
            structure, decisions=result.decisions, utilities=result.utility_nodes, added=candidates.added_edges
        ).to_svg()
    except ResourceLimitError:
        return ""
