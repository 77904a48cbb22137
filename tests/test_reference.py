"""`docs/reference.md` is generated from the docstrings of the public API. With UPDATE_DOCS=1, it is rewritten."""

import inspect
import os
import textwrap
from pathlib import Path

import pytest
from docstring_parser.google import parse as parse_docstring

import defendotron

REFERENCE = Path(__file__).parents[1] / "docs" / "reference.md"
INTRODUCTION = """# API reference

This page is generated from the docstrings. On the command line, each keyword is an option, with `-` for `_`.
[The Python API](python.md) has examples, and lists the errors. The source options, `**options`, are listed by
`defendotron ask --help` and described in [Input data](tables.md), [variable roles](estimation.md#variable-roles),
[Causal discovery](discovery.md) and [Background knowledge](background-knowledge.md)."""
PUBLIC_METHODS = {
    "CausalThompson": ["choose", "update"],
    "Defendotron": ["eu", "meu", "vpi", "most_likely_consumer", "fit", "predict", "score", "from_pickle"],
    "Graph": ["parents", "descendants", "without_arrows_into"],
    "Model": ["ask", "marginals", "with_table", "to_pgmpy"],
    "StructuralModel": ["do", "from_embeddings"],
}


def iter_public_callables():
    for name in sorted(defendotron.__all__, key=lambda name: (name[0].isupper(), name)):
        if not name.endswith("Error"):
            value = getattr(defendotron, name)
            yield name, value
            yield from ((f"{name}.{method}", getattr(value, method)) for method in PUBLIC_METHODS.get(name, ()))


def get_parameters(value):
    return {name: parameter for name, parameter in inspect.signature(value).parameters.items() if name != "self"}


def get_docstring(value):
    return parse_docstring(inspect.getdoc(value).partition(">>>")[0])


def format_cell(text):
    return " ".join(text.split()).replace("|", r"\|")


def format_entry(name, value):
    docstring, parameters = get_docstring(value), get_parameters(value)
    paragraphs = [f"{'###' if '.' in name else '##'} `{name}`", docstring.short_description, docstring.long_description]
    rows = []
    for argument in docstring.params:
        if argument.args[0] == "param":
            parameter = parameters.get(argument.arg_name)
            has_default = parameter and parameter.default is not parameter.empty
            default = f"`{parameter.default!r}`" if has_default else "required" if parameter else ""
            rows.append(f"| `{argument.arg_name}` | {default} | {format_cell(argument.description)} |")
    if rows:
        paragraphs.append("\n".join(["| parameter | default | meaning |", "|---|---|---|", *rows]))
    if docstring.returns:
        paragraphs.append(textwrap.fill(f"**Returns:** {docstring.returns.description}", 120))
    paragraphs.append(
        "\n".join(f"- Raises `{error.type_name}`: {' '.join(error.description.split())}" for error in docstring.raises)
    )
    return "\n\n".join(filter(None, paragraphs))


@pytest.mark.parametrize(
    ("name", "value"), [*iter_public_callables()], ids=lambda item: item if isinstance(item, str) else ""
)
def test_docstring_documents_every_parameter(name, value):
    documented = {argument.arg_name.lstrip("*") for argument in get_docstring(value).params}
    assert set(get_parameters(value)) - documented == set()


def test_reference_matches_docstrings():
    expected = "\n\n".join([INTRODUCTION, *(format_entry(*item) for item in iter_public_callables())]) + "\n"
    if os.environ.get("UPDATE_DOCS"):
        REFERENCE.write_text(expected, encoding="utf-8")
    assert REFERENCE.read_text(encoding="utf-8") == expected
