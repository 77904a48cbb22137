"""Decompression, with a limit on the expanded size."""

import gzip
import zlib
from pathlib import Path

from causal.exceptions import InvalidDataError, ResourceLimitError

MAX_EXPANSION = 100
"""The maximum ratio of expanded to compressed size."""

MAX_EXPANDED_BYTES = 200_000_000
"""The expanded size that is allowed at any ratio."""


def decompress_file(path: Path, target: Path, label: str) -> None:
    """Decompress the gzip file `path` to `target`."""
    try:
        with gzip.open(path) as source, target.open("wb") as output:
            while block := source.read(2**22):
                check_expansion(output.tell() + len(block), path.stat().st_size, label)
                output.write(block)
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise InvalidDataError(f"{label} is corrupt, truncated or not in gzip format. Replace or rename it.") from None


def check_expansion(expanded_bytes: int, compressed_bytes: int, label: str) -> None:
    """Raise ResourceLimitError if `expanded_bytes` exceeds the limit for a file of `compressed_bytes`."""
    limit = max(MAX_EXPANDED_BYTES, MAX_EXPANSION * compressed_bytes)
    if expanded_bytes > limit:
        raise ResourceLimitError(
            f"{label} expands to more than {limit:,} bytes, the limit for a compressed file of its size. "
            "If that size is expected, pass it as a plain CSV file."
        )
