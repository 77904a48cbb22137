"""Encoding detection, size-limited reads and atomic writes."""

import gzip
import io
import os
import shutil
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeGuard

from causal.exceptions import InvalidDataError, InvalidParameterError, ResourceLimitError

MAX_TEXT_BYTES = 200_000_000

_DEFAULT_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_REGIONAL_ENCODINGS = (
    *("mac-roman", "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256"),
    *("cp932", "euc-jp", "gb18030", "big5hkscs", "cp949", "koi8-r"),
)
_PRIOR_ODDS: dict[str | None, float] = {"Windows-1252": 2.2}
"""A list of names from several Western languages fits no one language model, and can score higher as Windows-1250."""

_LETTER_BYTES = set(range(128, 256)) - set("£€‘’“”–—…\xa0°®©™".encode("cp1252"))
_MIN_REGIONAL_BYTES = 3
"""Fewer distinct bytes that are not common Windows-1252 symbols cannot identify a regional code page."""

_CELL_SEPARATORS = bytes.maketrans(b",;\t", b"\n\n\n")

FilePath = str | os.PathLike[str]


def is_file(source: object) -> TypeGuard[FilePath]:
    """Return whether `source` is the path of a file or a directory. It may be any object, such as a graph's text."""
    return isinstance(source, str | os.PathLike) and os.path.exists(source)  # noqa: PTH110


def require_existing_path(path: FilePath) -> Path:
    """Return `path` as a Path, or raise InvalidParameterError if it does not exist."""
    if not is_file(path):
        raise InvalidParameterError(f'There is no file "{path}".')
    return Path(path)


def read_bytes(path: FilePath) -> bytes:
    """Return the content of a model or graph file of at most MAX_TEXT_BYTES, after decompressing a `.gz` file."""
    path = require_existing_path(path)
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            content = file.read(MAX_TEXT_BYTES + 1)
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise InvalidDataError(f"{path} is corrupt, truncated or not in gzip format. Replace or rename it.") from None
    except OSError as error:
        raise InvalidDataError(f"{path} cannot be read: {error.strerror}.") from None
    if len(content) > MAX_TEXT_BYTES:
        raise ResourceLimitError(
            f"{path} has more than {MAX_TEXT_BYTES:,} bytes, which is the limit for a model or a graph."
        )
    return content


def detect_encoding(content: bytes) -> str | None:
    """Return the encoding of `content`, among Unicode and the common code pages, or None for binary data.

    >>> "Größe".encode("cp1252").decode(detect_encoding("Größe".encode("cp1252")))
    'Größe'
    """
    import chardet

    if b"\0" not in content:
        # ASCII cells and repeated cells are no evidence, and would outweigh the rest in chardet's statistics.
        cells = dict.fromkeys(content.translate(_CELL_SEPARATORS).split(b"\n"))
        content = b" ".join(cell for cell in cells if not cell.isascii())
    is_regional = sum(byte in content for byte in _LETTER_BYTES) >= _MIN_REGIONAL_BYTES
    encodings = _DEFAULT_ENCODINGS + (_REGIONAL_ENCODINGS if is_regional else ())
    guesses = chardet.detect_all(content, True, include_encodings=encodings, max_bytes=len(content) + 1)
    return max(guesses, key=lambda guess: guess["confidence"] * _PRIOR_ODDS.get(guess["encoding"], 1))["encoding"]


def read_text(path: FilePath) -> str:
    """Return the decoded text of a model or graph file, with universal newlines."""
    content = read_bytes(path)
    with suppress(UnicodeError):
        if encoding := detect_encoding(content):
            return io.TextIOWrapper(io.BytesIO(content), encoding).read()
    raise InvalidDataError(f"{path} is not text in a known encoding. Save it as UTF-8.")


def check_output_path(path: FilePath, inputs: Iterable[object]) -> None:
    """Raise InvalidParameterError if `path` is one of `inputs` or is inside one, directly or through a link."""
    target = Path(path).resolve()
    ancestors = [target, *target.parents, *(parent.resolve() for parent in Path(os.path.abspath(path)).parents)]  # noqa: PTH100
    for source in map(Path, filter(is_file, inputs)):
        members = [source, *filter(is_file, source.rglob("*"))] if source.is_dir() else [source]
        if target.is_file() and any(map(target.samefile, members)):
            raise InvalidParameterError(
                f"{path} is an input, and is never replaced. Choose another name for the output."
            )
        if source.is_dir() and any(map(source.samefile, filter(is_file, ancestors))):
            raise InvalidParameterError(
                f"{path} is inside the input directory {source}, and would be read as part of that table. "
                "Choose an output path outside it."
            )


@contextmanager
def write_atomically(path: FilePath, inputs: Iterable[object] = ()) -> Iterator[Path]:
    """Yield a temporary path with the same file name, which replaces `path` if the block exits without an error.

    `inputs` are the sources that were read. No input file is replaced, and nothing is written in an input directory.
    """
    target = Path(path).resolve()
    try:
        check_output_path(path, inputs)
        if target.exists() and not target.is_file():
            raise InvalidParameterError(f"{path} is a directory, a pipe or a device. Name a file for the output.")
        with TemporaryDirectory(dir=target.parent, prefix=".writing-") as temporary_directory:
            yield (temporary_path := Path(temporary_directory, target.name))
            if target.exists():
                shutil.copymode(target, temporary_path)
            temporary_path.replace(target)
    except OSError as error:
        raise InvalidParameterError(f"{path} was not written: {error.strerror or error}.") from None
