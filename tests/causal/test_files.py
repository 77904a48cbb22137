import os

import pytest

from causal.exceptions import InvalidDataError, InvalidParameterError
from structure.files import read_text, write_atomically


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_read_text_detects_encoding(tmp_path, encoding):
    (tmp_path / "g.txt").write_bytes("Größe -> Kauf\r\nRabatt -> Kauf".encode(encoding))
    assert read_text(tmp_path / "g.txt") == "Größe -> Kauf\nRabatt -> Kauf"


@pytest.mark.parametrize("content", [bytes(range(256)), b"A -> \x81\x8d"])
def test_read_text_binary_content_raises(tmp_path, content):
    (tmp_path / "g.txt").write_bytes(content)
    with pytest.raises(InvalidDataError, match="Save it as UTF-8"):
        read_text(tmp_path / "g.txt")


def test_write_atomically_preserves_permissions(tmp_path):
    (path := tmp_path / "out.csv").touch(0o600)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text("new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


@pytest.mark.parametrize("create_path", [os.mkfifo, os.mkdir])
def test_write_atomically_pipe_or_directory_raises(tmp_path, create_path):
    create_path(path := tmp_path / "out.csv")
    with pytest.raises(InvalidParameterError, match="Name a file"), write_atomically(path) as temporary_path:
        temporary_path.touch()
    assert not path.is_file()


@pytest.mark.parametrize(
    "output",
    ["logs/a.parquet", "logs/new.csv", "logs/year=1/b.parquet", "alias/new.csv", "logs/link.parquet", "linked"],
)
def test_write_atomically_into_input_directory_raises(tmp_path, output):
    (tmp_path / "logs/year=1").mkdir(parents=True)
    (tmp_path / "logs/a.parquet").touch()
    (tmp_path / "linked").touch()
    (tmp_path / "logs/link.parquet").symlink_to(tmp_path / "linked")
    (tmp_path / "alias").symlink_to(tmp_path / "logs")
    with (
        pytest.raises(InvalidParameterError, match="input"),
        write_atomically(tmp_path / output, [tmp_path / "logs"]) as temporary_path,
    ):
        temporary_path.touch()


def test_write_atomically_beside_input_directory_succeeds(tmp_path):
    (tmp_path / "logs").mkdir()
    with write_atomically(tmp_path / "logs/../logs.csv", [tmp_path / "logs"]) as temporary_path:
        temporary_path.write_text("new")
    assert (tmp_path / "logs.csv").read_text() == "new"
