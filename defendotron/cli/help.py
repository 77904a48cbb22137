"""Click classes whose `--help` output is divided into sections and shows an example."""

from collections.abc import Iterable
from typing import Any

import click

from defendotron.models.examples import EXAMPLES


class Option(click.Option):
    """An option that is listed under the heading `section`."""

    def __init__(self, *args: Any, section: str = "Options", **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.section = section


class Command(click.Command):
    """A command that is listed under the heading `section`, with `example` as its example arguments."""

    def __init__(self, *args: Any, section: str, example: str, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.section, self.example = section, f"defendotron {self.name} {example}"

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        formatter.write(f"\nExample:\n  {self.example}\n")
        options = [parameter for parameter in self.params if isinstance(parameter, Option)]
        options.sort(key=lambda option: option.section != "Options")
        for section, members in _group_by_section(options).items():
            with formatter.section(section):
                formatter.write_dl([record for option in members if (record := option.get_help_record(ctx))])


class Group(click.Group):
    command_class = Command

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for section, commands in _group_by_section(self.commands.values()).items():
            with formatter.section(section):
                for command in commands:
                    formatter.write_dl([(f"{command.name:10}", command.help.partition("\n\n")[0])])
                    formatter.write(f"{'':16}{command.example}\n")
        with formatter.section("Bundled examples"):
            formatter.write_dl([(name, example.description) for name, example in EXAMPLES.items()])


def _group_by_section(items: Iterable[Any]) -> dict[str, list[Any]]:
    sections: dict[str, list[Any]] = {}
    for item in items:
        sections.setdefault(item.section, []).append(item)
    return sections
