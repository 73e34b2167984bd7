import errno
import io
import os
import stat

import pytest
from program import contents, linux_only, posix_only

from pcacodec.errors import OutputError
from pcacodec.system.output import atomic_output


@pytest.fixture(params=["unnamed", "named"], autouse=True)
def kind_of_temporary_file(request, monkeypatch):
    if request.param == "named" and hasattr(os, "O_TMPFILE"):
        monkeypatch.setattr(os, "O_TMPFILE", os.O_DIRECTORY)  # what a kernel without unnamed files makes of it


def write(target, data=b"new", failure=None, overwrite=True):
    with atomic_output(target, overwrite) as file:
        file.write(data)
        if failure:
            raise failure


def test_the_old_file_stays_until_the_new_one_is_whole(tmp_path):
    path = tmp_path / ("n" * 255)
    path.write_bytes(b"old")
    with atomic_output(path) as file:
        file.write(b"mew")
        file.seek(0)
        file.write(b"n")
        assert file.read() == b"ew"
        assert path.read_bytes() == b"old"
    assert contents(tmp_path) == {path.name: b"new"}


@pytest.mark.parametrize(
    ("failure", "raised"),
    [
        (KeyboardInterrupt(), KeyboardInterrupt),
        (OSError(errno.ENOSPC, "No space left on device"), OutputError),
        (FileNotFoundError(errno.ENOENT, "No such file", "input"), FileNotFoundError),
    ],
)
def test_a_failure_leaves_only_the_old_file(tmp_path, failure, raised):
    (tmp_path / "out").write_bytes(b"old")
    with pytest.raises(raised):
        write(tmp_path / "out", failure=failure)
    assert contents(tmp_path) == {"out": b"old"}


def test_the_block_may_close_the_file(tmp_path):
    sink = io.BytesIO()
    for target in tmp_path / "out", sink:
        with atomic_output(target) as file, file:
            file.write(b"new")
    assert sink.getvalue() == (tmp_path / "out").read_bytes() == b"new"


def test_an_open_file_gets_nothing_from_a_failure():
    sink = io.BytesIO()
    with pytest.raises(ValueError):
        write(sink, failure=ValueError())
    assert sink.getvalue() == b""


@pytest.mark.parametrize("name", ["absent/out", "."])
def test_an_impossible_place_is_named(tmp_path, name):
    with pytest.raises(OutputError, match="cannot write"):
        write(tmp_path / name)
    assert contents(tmp_path) == {}


@posix_only
def test_links_and_permissions_survive(tmp_path):
    (tmp_path / "private").touch(0o600)
    (tmp_path / "link").symlink_to("private")
    write(tmp_path / "link")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "private").read_bytes() == b"new"
    assert stat.S_IMODE((tmp_path / "private").stat().st_mode) == 0o600


@posix_only
def test_a_new_file_has_the_usual_permissions(tmp_path):
    (tmp_path / "usual").touch()
    write(tmp_path / "out")
    assert (tmp_path / "out").stat().st_mode == (tmp_path / "usual").stat().st_mode


@posix_only
def test_a_pipe_is_written_into_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write(tmp_path / "pipe")
        assert reader.read() == b"new"
    assert (tmp_path / "pipe").is_fifo()


@linux_only
def test_a_descriptor_is_appended_to(tmp_path):
    with open(tmp_path / "log", "ab", buffering=0) as log:
        log.write(b"old ")
        write(f"/dev/fd/{log.fileno()}")
    assert contents(tmp_path) == {"log": b"old new"}
