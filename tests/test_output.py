import csv
import errno
import io
import os
import stat
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import voxel_cloud
from program import contents, linux_only, posix_only

import pcacodec
from pcacodec.errors import OutputError
from pcacodec.system.csv_files import write_csv
from pcacodec.system.output import atomic_output


@pytest.fixture(params=["unnamed", "named"], autouse=True)
def kind_of_temporary_file(request, monkeypatch):
    if request.param == "named" and hasattr(os, "O_TMPFILE"):
        monkeypatch.setattr(os, "O_TMPFILE", os.O_DIRECTORY)  # what a kernel without unnamed files makes of it


def write(target, data=b"new", failure=None):
    with atomic_output(target) as file:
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


@pytest.mark.parametrize("has_hard_links", [True, False])
def test_of_many_writers_without_overwrite_exactly_one_succeeds(tmp_path, monkeypatch, has_hard_links):
    def refuse_link(*_, **__):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    if not has_hard_links:  # as on FAT, which has no unnamed files either
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
        monkeypatch.setattr(os, "link", refuse_link)
    everyone_has_written = threading.Barrier(4)

    def compete(data):
        with atomic_output(tmp_path / "out", overwrite=False) as file:
            file.write(data)
            everyone_has_written.wait()
        return data

    with ThreadPoolExecutor(4) as pool:
        futures = [pool.submit(compete, data) for data in (b"a", b"b", b"c", b"d")]
    (winner,) = (future.result() for future in futures if not future.exception())
    assert contents(tmp_path) == {"out": winner}
    assert all("already exists" in str(future.exception()) for future in futures if future.exception())


@pytest.fixture
def synced(monkeypatch):
    """At each fsync: the inode, its size, and the files that are visible in the working folder."""
    calls = []

    def fsync(descriptor):
        status = os.fstat(descriptor)
        calls.append((status.st_ino, status.st_size, [name for name in contents() if ".pcacodec-" not in name]))

    monkeypatch.setattr(os, "fsync", fsync)
    return calls


@posix_only
def test_the_bytes_reach_the_disk_before_the_name_and_the_name_after(tmp_path, monkeypatch, synced):
    monkeypatch.chdir(tmp_path)
    write("out", b"new" * 2**20)
    assert synced == [(os.stat("out").st_ino, 3 * 2**20, []), (os.stat(".").st_ino, os.stat(".").st_size, ["out"])]


@posix_only
def test_a_folder_job_syncs_each_file_and_then_each_folder_once(tmp_path, monkeypatch, synced):
    monkeypatch.chdir(tmp_path)
    os.mkdir("in")
    for name in "ab":
        pcacodec.write(f"in/{name}.ply", voxel_cloud(4))
    synced.clear()
    pcacodec.encode_folder("in", "new/out", threads=1)
    inodes = [inode for inode, _, _ in synced]
    assert inodes[:2] == [os.stat(f"new/out/{name}.ply.pcac").st_ino for name in "ab"]
    assert sorted(inodes[2:]) == sorted(os.stat(folder).st_ino for folder in ("new/out", "new", "."))


def test_a_disk_that_cannot_keep_the_bytes_is_an_error(tmp_path, monkeypatch):
    def fail(_descriptor):
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OutputError, match="Input/output error"):
        write(tmp_path / "out")
    assert contents(tmp_path) == {}


def test_an_open_input_is_never_the_output(tmp_path):
    stream = pcacodec.encode(voxel_cloud(4))
    path, in_memory = tmp_path / "a.pcac", io.BytesIO(stream)
    path.write_bytes(stream)
    with open(path, "rb") as reading, open(path, "ab") as appending:
        for source, target in (path, appending), (reading, appending), (reading, path), (in_memory, in_memory):
            with pytest.raises(OutputError, match="also an input"):
                pcacodec.decode_file(source, target, overwrite=True)
    assert path.read_bytes() == in_memory.getvalue() == stream


def test_csv_text_is_never_a_formula_and_numbers_stay_numbers(tmp_path):
    write_csv(tmp_path / "out.csv", [{"name": "=1+1", "gain": -2.5}, {"name": ' @a,"b', "note": "\tc"}])
    with open(tmp_path / "out.csv", newline="") as file:
        assert list(csv.reader(file)) == [["name", "gain", "note"], ["'=1+1", "-2.5", ""], ["' @a,\"b", "", "'\tc"]]
