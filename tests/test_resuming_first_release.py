"""A folder job that 0.1.0 began resumes, and keeps its outputs. See first_release/README.md."""

import csv
import os
import shutil
from pathlib import Path

import pytest
from program import contents, linux_only, run

import pcacodec

HERE = Path(__file__).parent
DAMAGED = "las-waveform_two_channels.laz"


@pytest.fixture(autouse=True)
def jobs(tmp_path, monkeypatch):
    shutil.copytree(HERE / "first_release", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    os.mkdir("corpus")
    for path in Path("decoded").iterdir():
        shutil.copyfile(HERE / "corpus" / "format_1" / f"{path.stem}.pcac", f"corpus/{path.name}.pcac")


def statuses(outcomes):
    return {outcome.target.name: outcome.status for outcome in outcomes}


def decode(**options):
    return statuses(pcacodec.decode_folder("corpus", "decoded", threads=1, **options))


def record_as_the_first_release_did(name):
    stream, output = os.stat(f"corpus/{name}.pcac"), os.stat(f"decoded/{name}")
    files = [(stream.st_ino, stream.st_size, stream.st_ctime_ns)] * 2, output.st_size, output.st_mtime_ns
    try:
        os.setxattr(f"decoded/{name}", "user.pcacodec.origin", f"{('0.1.0', False, None, 0, files)!r} 7".encode())
    except OSError:
        pytest.skip("the file system has no extended attributes")


def test_encoding_goes_on_and_updates_the_report():
    def rows():
        with open("report.csv", newline="") as file:
            return list(csv.DictReader(file))

    old_rows, old_streams = rows(), contents("streams")
    shutil.copyfile("scans/scan.ply", "scans/zoo.ply")
    run("encode", "scans", "streams", "--report", "report.csv")
    assert old_streams.items() < contents("streams").items()
    *kept, new = rows()
    assert kept == [row | {"status": "kept"} for row in old_rows]
    assert new["status"] == "written"


def test_its_streams_count_only_under_their_own_options():
    assert set(statuses(pcacodec.encode_folder("scans", "lossless", threads=1, lossless=True)).values()) == {"kept"}
    assert set(statuses(pcacodec.encode_folder("scans", "streams", threads=1, rate=2)).values()) == {"failed"}


def test_its_decoded_files_are_kept_unless_it_damaged_them():
    before = contents("decoded")
    assert decode() == dict.fromkeys(before, "kept") | {DAMAGED: "failed"}
    assert contents("decoded") == before


@linux_only
def test_its_records_spare_the_decoding_but_vouch_for_no_damage():
    for name in "las-format-3.laz", DAMAGED:
        record_as_the_first_release_did(name)
    outcomes = {outcome.target.name: outcome for outcome in pcacodec.decode_folder("corpus", "decoded", threads=1)}
    assert outcomes["las-format-3.laz"].summary.points == 7  # which only the record says
    assert "wave packets" in outcomes[DAMAGED].error
    assert decode(level=2)["las-format-3.laz"] == "failed"


@pytest.mark.parametrize(
    ("name", "property"),
    [
        ("las-format-3.laz", "intensity"),
        ("las-format-3.ply", "x"),
        ("las-format-3.ply", "red"),
        ("las-format-3.ply", "intensity"),
        ("colour-u2-10-bit.laz", "green"),
    ],
)
def test_a_file_with_one_other_value_is_refused(name, property):
    cloud = pcacodec.read(f"decoded/{name}")
    cloud.points[property][5] += 9
    pcacodec.write(f"decoded/{name}", cloud)
    assert decode()[name] == "failed"


def test_a_file_with_other_metadata_or_in_another_form_is_refused():
    assert decode(ascii=True)["ply-comment_utf8.ply"] == "failed"
    path = Path("decoded/ply-comment_utf8.ply")
    path.write_bytes(path.read_bytes().replace(b"comment ", b"comment not ", 1))
    assert decode()[path.name] == "failed"
