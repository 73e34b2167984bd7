"""Folders from Python. test_cli_folders.py covers what the command line shares with it."""

import json
import os
import re
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from conftest import exact_rows, voxel_cloud
from program import contents, linux_only, run

import pcacodec

NAMES = ["a.ply", "b.pcd", "deep/c.ply"]


@pytest.fixture(autouse=True)
def scans(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.makedirs("scans/deep")
    for seed, name in enumerate(NAMES):
        pcacodec.write(f"scans/{name}", voxel_cloud(6, seed))


def expected_streams(**options):
    return {f"{name}.pcac": pcacodec.encode(pcacodec.read(f"scans/{name}"), **options) for name in NAMES}


def statuses(outcomes):
    return [outcome.status for outcome in outcomes]


def test_a_folder_goes_there_and_back_in_silence(capfd):
    Path("scans/bad.ply").write_text("ply\n")
    outcomes = pcacodec.encode_folder("scans", "streams", lossless=True, threads=2, report="report.jsonl")
    assert [outcome.source.name for outcome in outcomes] == ["a.ply", "b.pcd", "bad.ply", "c.ply"]
    assert statuses(outcomes) == ["written", "written", "failed", "written"]
    assert outcomes[0].summary.info.size == outcomes[0].target.stat().st_size
    rows = map(json.loads, Path("report.jsonl").read_text().splitlines())
    assert [row["message"] for row in rows if row["status"] == "failed"] == [outcomes[2].error]
    assert contents("streams") == expected_streams(lossless=True)
    assert statuses(pcacodec.decode_folder("streams", "back", threads=2, ascii=True)) == ["written"] * 3
    for name in NAMES:
        assert exact_rows(pcacodec.read(f"back/{name}"), True) == exact_rows(pcacodec.read(f"scans/{name}"), True)
    assert capfd.readouterr() == ("", "")


def test_it_resumes_and_overwrites_only_when_asked():
    pcacodec.encode_folder("scans", "streams", threads=1)
    os.remove("streams/b.pcd.pcac")
    assert statuses(pcacodec.encode_folder("scans", "streams", threads=1)) == ["kept", "written", "kept"]
    refused = pcacodec.encode_folder("scans", "streams", threads=1, rate=2)
    assert all("`overwrite`" in outcome.error for outcome in refused)
    pcacodec.encode_folder("scans", "streams", threads=1, rate=2, overwrite=True)
    assert contents("streams") == expected_streams(rate=2)


@pytest.mark.parametrize("option", [{"ascii": True}, {"level": 1}, {"box": [0, 0, 0, 5, 5, 5]}])
def test_a_decoded_file_counts_as_done_only_under_its_own_options(option):
    pcacodec.encode_folder("scans", "streams", threads=1)
    pcacodec.decode_folder("streams", "back", threads=1, **option)
    assert statuses(pcacodec.decode_folder("streams", "back", threads=1, **option)) == ["kept"] * 3
    assert statuses(pcacodec.decode_folder("streams", "back", threads=1)) == ["failed"] * 3


def test_a_script_without_a_main_guard_runs_once():
    Path("script.py").write_text(
        "import pcacodec\nprint('once', flush=True)\npcacodec.encode_folder('scans', 'streams', threads=2)\n"
    )
    done = run("script.py", command=[sys.executable])
    assert (done.stdout.split(), done.stderr) == ([b"once"], [])
    assert contents("streams") == expected_streams()


def test_any_thread_may_call_it_and_hears_the_progress_itself(monkeypatch):
    for module, name in (signal, "signal"), (os, "fork"):
        monkeypatch.setattr(module, name, None, raising=False)
    heard = []

    def progress(done, total):
        heard.append((threading.current_thread().name, done, total))

    with ThreadPoolExecutor(1, "caller") as caller:
        caller.submit(pcacodec.encode_folder, "scans", "streams", threads=2, progress=progress).result()
    total = sum(map(len, contents("scans").values()))
    assert (heard[0], heard[-1]) == (("caller_0", 0, total), ("caller_0", total, total))
    assert contents("streams") == expected_streams()


@linux_only
def test_an_interrupted_call_leaves_no_process_and_only_whole_files():
    def children():
        return {pid for path in Path("/proc/self/task").glob("*/children") for pid in path.read_text().split()}

    def interrupt(done, _total):
        if done:
            raise KeyboardInterrupt

    before = children()
    with pytest.raises(KeyboardInterrupt):
        pcacodec.encode_folder("scans", "streams", threads=2, progress=interrupt)
    assert children() <= before
    assert contents("streams")
    assert contents("streams").items() <= expected_streams().items()


def test_an_executor_takes_the_files():
    with ThreadPoolExecutor(2) as executor:
        pcacodec.encode_folder("scans", "streams", executor=executor, threads=2)
    assert contents("streams") == expected_streams()


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: pcacodec.encode_folder("absent", "out"), pcacodec.InputError),
        (lambda: pcacodec.encode_folder("scans", "scans"), pcacodec.OutputError),
        (lambda: pcacodec.encode_folder("scans", "out", rate=9), pcacodec.OptionError),
        (lambda: pcacodec.encode_folder("scans", "out", threads=-1), pcacodec.OptionError),
        (lambda: pcacodec.decode_folder("scans", "out", colour=1), TypeError),
    ],
)
def test_a_bad_request_raises_before_any_work(call, error):
    with pytest.raises(error):
        call()
    assert os.listdir() == ["scans"]


def test_the_documented_examples_run(capsys):
    page = (Path(__file__).parents[1] / "docs" / "batch.md").read_text(encoding="utf-8")
    Path("scans/bad.ply").write_text("ply\n")
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})
    assert "bad.ply" in capsys.readouterr().out
    assert sorted(contents("back")) == NAMES
