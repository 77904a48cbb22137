"""The bundled examples."""

from pathlib import Path
from typing import NamedTuple


class Example(NamedTuple):
    file_name: str
    description: str
    count_column: str | None = None

    @property
    def path(self) -> Path:
        """The data file, which is inside the package in a wheel and beside it in a checkout."""
        package = Path(__file__).parents[1]
        return (package / "data" if (package / "data").is_dir() else package.parent / "data") / self.file_name


EXAMPLES = {
    "adbot": Example(
        "adbot-stand-in.csv",
        "A log of two ads and a sale S: a stand-in for data that are not public, calibrated to published answers.",
        count_column="n",
    ),
    "sevh": Example("sevh.json", "Stress drives vaping and exercise, and those two drive heart disease."),
    "sprinkler": Example(
        "sprinkler.json", "The sprinkler runs in the dry season, which hides how well it wets the grass."
    ),
    "audience": Example("audience.json", "The young click on ad A and the old on ad B, so their age is worth $2.50."),
    "oil": Example("oil.json", "Raiffa's wildcatter may pay for a seismic test before deciding whether to drill."),
    "casino": Example("casino.json", "A casino pays least on the machine that each gambler feels drawn to."),
    "afterschool": Example("afterschool.scm", "Hours in a program (X) raise homework (Z), and both raise grades (Y)."),
    "campaign": Example("campaign.scm", "Ad spend brings clicks, and both bring revenue."),
}
