"""Every example in the README and the manual is run, and must print what the page shows.

A `console` block holds commands after `$ `, each followed by its output, in which `...` stands for anything. A `pycon`
block is a doctest. A block with `title="name"` is written to that file first. Each page runs in one empty directory.
With UPDATE_DOCS=1, a command's output that no longer matches is rewritten.
"""

import doctest
import os
import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r'^```(\w*)(?: title="([^"]+)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def capture_output(line, command):
    program, *arguments = shlex.split(line.replace("\\\n", " "))
    if program in ("cat", "head"):
        lines = Path(arguments[-1]).read_text(encoding="utf-8").splitlines(keepends=True)
        return "".join(lines[: -int(arguments[0])] if program == "head" else lines)
    assert program == "defendotron", f"cannot run {line}; show it in an `sh` block"
    process = command(*arguments)
    return process.out + process.err


def run_console(block, command, page):
    for match in COMMAND.finditer(block):
        actual, expected = capture_output(match[1], command), match[2]
        if doctest.OutputChecker().check_output(expected, actual, FLAGS):
            continue
        if not os.environ.get("UPDATE_DOCS"):
            pytest.fail(f"$ {match[1]}\nThe page shows:\n{expected}\nIt prints:\n{actual}", pytrace=False)
        ending = r"(?=\$ |```)"
        text = page.read_text(encoding="utf-8")
        replacement = f"$ {match[1]}\n{actual}".replace("\\", "\\\\")
        page.write_text(re.sub(re.escape(match[0]) + ending, replacement, text, count=1), encoding="utf-8")


def has_examples(page):
    return any(kind in ("console", "pycon") for kind, _, _ in BLOCK.findall(page.read_text(encoding="utf-8")))


@pytest.mark.parametrize("page", list(filter(has_examples, PAGES)), ids=lambda page: page.name)
def test_manual_examples_match_actual_output(page, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for kind, title, block in BLOCK.findall(page.read_text(encoding="utf-8")):
        if title:
            Path(title).write_text(block, encoding="utf-8")
        elif kind == "console":
            run_console(block, command, page)
        elif kind == "pycon":
            test = doctest.DocTestParser().get_doctest(block, namespace, page.name, str(page), 0)
            assert not doctest.DocTestRunner(optionflags=FLAGS).run(test, clear_globs=False).failed
            namespace = test.globs


def find_anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text(encoding="utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_manual_links_resolve():
    for page in PAGES:
        prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text(encoding="utf-8")))
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", prose):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name} links to {target}"
            assert not anchor or anchor in find_anchors(path), f"{page.name} links to {target}#{anchor}"
