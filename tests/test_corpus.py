"""Streams that a release wrote decode, to the same points, in every later commit. See corpus/README.md."""

import hashlib
from pathlib import Path

import numpy as np
import pytest
from conftest import FAULTS, INPUTS
from corpus.entries import add_entry, observe, read_entries

import pcacodec

FORMAT_1 = Path(__file__).parent / "corpus" / "format_1"
ENTRIES = read_entries(FORMAT_1)
# The corpus only grows: these are the length and the hash of the lines that it has been released with.
SEALED_LINES, SEAL = 153, "4215897909f10b30b9cb3bdfdb4eec87938a3ce9f4e713b8cde3a744e952130a"


def names(model):
    return [name for name, entry in ENTRIES.items() if entry["model"] == model]


def test_no_entry_has_changed_or_gone():
    lines = (FORMAT_1 / "entries.jsonl").read_text().splitlines()
    assert hashlib.sha256("\n".join(lines[:SEALED_LINES]).encode()).hexdigest() == SEAL
    assert len(lines) == len(ENTRIES)
    assert {path.stem for path in FORMAT_1.glob("*.pcac")} == ENTRIES.keys()


def test_an_entry_cannot_be_written_again(tmp_path):
    stream = (FORMAT_1 / "one-point.pcac").read_bytes()
    add_entry(tmp_path, "one-point", stream)
    with pytest.raises(FileExistsError):
        add_entry(tmp_path, "one-point", (FORMAT_1 / "no-points.pcac").read_bytes())
    assert read_entries(tmp_path) == {"one-point": ENTRIES["one-point"]}


@pytest.mark.parametrize("name", names("multiscale"))
def test_a_released_stream_decodes_to_the_same_points(name):
    assert observe(FORMAT_1, name) == ENTRIES[name]


@pytest.mark.parametrize("name", names("sparsepcac"))
def test_a_released_sparsepcac_stream_decodes_to_within_one_level(name):
    pytest.importorskip("torch")
    seen, expected = observe(FORMAT_1, name), dict(ENTRIES[name])
    colours = [np.frombuffer(bytes.fromhex(each.pop("colours")), np.uint8).astype(int) for each in (seen, expected)]
    assert seen == expected
    assert np.abs(colours[0] - colours[1]).max() <= 1


@pytest.mark.parametrize("name", ["all_names_upper_case", "pcl_camera_ascii"])
def test_a_released_stream_knows_its_input(name):
    stream, source = FORMAT_1 / f"ply-{name}.pcac", INPUTS / f"{name}.ply"
    assert pcacodec.came_from(stream, source, rate=3) and pcacodec.came_from(stream, source, rate=3, any_order=True)
    assert not pcacodec.came_from(stream, source, rate=4)


@pytest.mark.parametrize("name", ["colour_times_256", "appended_index"])
def test_a_released_stream_knows_its_las_input(name):
    whole = pcacodec.read(FAULTS / f"{name}.laz")
    first_points = pcacodec.PointCloud(whole.points[:100], whole.source, whole.ordered)
    assert pcacodec.came_from(FORMAT_1 / f"las-{name}.pcac", first_points)
