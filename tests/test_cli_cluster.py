"""A real Dask scheduler and two worker processes, on loopback."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path

import pytest
from conftest import voxel_cloud
from frames import moving_frame, write_frames
from program import after, contents, linux_only, posix_only, refusal, run, upon

import pcacodec

distributed = pytest.importorskip("distributed", reason="needs the 'cluster' extra")


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError("the condition never came true")
        time.sleep(0.005)
    return result


class Cluster:
    def __init__(self, folder, cleanup):
        self.folder, self.cleanup = folder, cleanup
        self._start("scheduler", "--port=0", "--scheduler-file=scheduler.json")
        self.address = wait_until(self._address)
        self.client = cleanup.enter_context(distributed.Client(self.address, set_as_default=False))
        self.workers = [self.start_worker(), self.start_worker()]
        self.client.wait_for_workers(2, timeout=120)

    def start_worker(self):
        return self._start("worker", self.address, "--nthreads=1", "--no-nanny", "--local-directory=.")

    def _start(self, *arguments):
        private = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
        process = subprocess.Popen([sys.executable, "-m", "dask", *arguments, *private], cwd=self.folder)
        self.cleanup.enter_context(process)
        self.cleanup.callback(process.kill)
        return process

    def _address(self):
        with suppress(FileNotFoundError, ValueError):
            return json.loads((self.folder / "scheduler.json").read_text())["address"]

    def tasks_done(self):
        return self.client.run(lambda dask_worker: dask_worker.state.executed_count)

    @contextmanager
    def losing_a_worker(self, setup):
        """One worker runs `setup`, which must get it killed within the block."""
        while len(self.workers) < 2:
            self.workers.append(self.start_worker())
        self.client.wait_for_workers(2, timeout=120)
        address, pid = self.client.run(os.getpid).popitem()
        self.client.run(lambda: exec(setup, {}), workers=[address])
        yield
        (victim,) = (worker for worker in self.workers if worker.pid == pid)
        assert victim.poll() == -9
        self.workers.remove(victim)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ExitStack() as cleanup:
        yield Cluster(tmp_path_factory.mktemp("cluster"), cleanup)


@pytest.fixture(autouse=True)
def elsewhere_than_the_workers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_tiles_of_a_file_give_the_same_bytes_everywhere(cluster):
    pcacodec.write("in.ply", voxel_cloud(40))
    before = sum(cluster.tasks_done().values())
    for place, flags in {"one": ["-T", 1], "two": ["-T", 2], "cluster": ["--scheduler", cluster.address]}.items():
        os.mkdir(place)
        assert len(run("encode", "in.ply", f"{place}/out.bin", "--tile-points", 3000, *flags).stderr) == 1
        run("decode", f"{place}/out.bin", f"{place}/back.ply", *flags)
    assert contents("one") == contents("two") == contents("cluster")
    assert sum(cluster.tasks_done().values()) - before >= 2 * pcacodec.info("one/out.bin").tiles > 8


def test_the_groups_of_a_sequence_give_the_same_bytes_everywhere(cluster):
    write_frames("in", map(moving_frame, range(7)))
    before = sum(cluster.tasks_done().values())
    for place, flags in {"one": ["-T", 1], "three": ["-T", 3], "cluster": ["--scheduler", cluster.address]}.items():
        os.mkdir(place)
        run("encode", "in", f"{place}/show.pcac", "--fps", 30, "--keyint", 2, *flags)
        run("decode", f"{place}/show.pcac", f"{place}/frames", *flags)
    assert contents("one") == contents("three") == contents("cluster") and len(contents("one")) == 8
    assert sum(cluster.tasks_done().values()) - before == 8


def test_a_folder_with_a_bad_file(cluster):
    os.mkdir("in")
    Path("in/bad.ply").write_text("ply\n")
    for seed in range(4):
        pcacodec.write(f"in/{seed}.ply", voxel_cloud(6, seed))
    for place, flags in {"here": [], "there": ["--scheduler", cluster.address]}.items():
        (error,) = run("encode", "in", f"{place}/out", "--attributes-only", "-q", *flags, status=1).stderr
        assert "bad.ply" in error
        run("decode", f"{place}/out", f"{place}/back", "--geometry", "in", *flags)
    assert len(contents("there")) == 8
    assert contents("there") == contents("here")


def test_an_absent_scheduler_is_named():
    pcacodec.write("in.ply", voxel_cloud(6))
    impatient = after("from pcacodec.batch import cluster; cluster.SECONDS_TO_CONNECT = 0.2")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        assert address in refusal("encode", "in.ply", "out.bin", "--scheduler", address, command=impatient)


@posix_only
def test_a_worker_killed_amid_the_tiles_of_a_file(cluster):
    cloud = voxel_cloud(40)
    pcacodec.write("in.ply", cloud)
    os.mkdir("out")
    with cluster.losing_a_worker(upon("open", ".pcacodec-", "os.kill(os.getpid(), 9)")):
        run("encode", "in.ply", "out/in.bin", "--tile-points", 2000, "--scheduler", cluster.address)
    assert contents("out") == {"in.bin": pcacodec.encode(cloud, tile_points=2000)}


@linux_only
def test_a_worker_killed_as_it_finishes_a_file(cluster):
    cloud = voxel_cloud()
    os.mkdir("in")
    for number in range(8):
        pcacodec.write(f"in/{number}.ply", cloud)
    with cluster.losing_a_worker(upon("os.link", ".partial", "os.kill(os.getpid(), 9)")):
        run("encode", "in", "out", "--scheduler", cluster.address)
    assert contents("out") == {f"{number}.ply.pcac": pcacodec.encode(cloud) for number in range(8)}


def test_a_folder_from_python(cluster):
    cloud = voxel_cloud(6)
    os.mkdir("in")
    pcacodec.write("in/a.ply", cloud)
    pcacodec.encode_folder("in", "out", scheduler=cluster.address, rate=2)
    assert contents("out") == {"a.ply.pcac": pcacodec.encode(cloud, rate=2)}


@posix_only
def test_a_job_says_that_it_waits_when_the_last_worker_dies(cluster):
    cloud = voxel_cloud(6)
    os.mkdir("in")
    pcacodec.write("in/a.ply", cloud)
    while len(cluster.workers) > 1:
        cluster.workers.pop().kill()
    wait_until(lambda: len(cluster.client.nthreads()) == 1)
    setup = upon("open", "a.ply", "os.kill(os.getpid(), 9)")
    cluster.client.run(lambda: exec(setup, {}))
    eager = after("from pcacodec.cli import progress; progress.SECONDS_BETWEEN_LINES = 0.05")
    command = [*eager, "encode", "in", "out", "--scheduler", cluster.address]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as job, ExitStack() as cleanup:
        cleanup.callback(job.kill)
        assert f"waiting for a worker to join {cluster.address}\n" in islice(job.stderr, 100)
        assert any(line.endswith("waiting for a worker\n") for line in islice(job.stderr, 2))
        cluster.workers = [cluster.start_worker()]
        assert job.stderr.readlines()[-1].startswith("1 file written")
    assert contents("out") == {"a.ply.pcac": pcacodec.encode(cloud)}
