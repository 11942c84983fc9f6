"""A state directory that release 0.1.0 wrote. See phases.py."""

import itertools
import os
import signal
import sqlite3
import tarfile
from pathlib import Path

import pytest

import phases
from state import RestoredCluster, flaky_disk, flip_a_bit, job_files

# The migration is interrupted before every so many of its changes to files.
STRIDE = int(os.environ.get("MIGRATION_STRIDE", 31))


@pytest.fixture(scope="module")
def format_1(tmp_path_factory):
    directory = tmp_path_factory.mktemp("format-1")
    with tarfile.open(Path(__file__).with_name("format-1.tar.xz")) as archive:
        archive.extractall(directory)
    return directory / "state"


def format_of(cluster):
    database = sqlite3.connect(cluster.state_directory / "jobs.db")
    (version,) = database.execute("PRAGMA user_version").fetchone()
    database.close()
    return version


def old_files(cluster):
    return [path.name for path in job_files(cluster) if path.name.count(".") == 1]


def test_every_job_of_format_1_is_there_after_the_upgrade(format_1, tmp_path):
    with RestoredCluster(tmp_path, format_1) as cluster:
        (cluster.state_directory / "jobs/4711.out").write_text("somebody's")
        cluster.start_coordinator()
        jobs = {job["job"]: job for job in cluster.status()["jobs"]}
        states = ["done", "done", "done", "failed", "queued", "queued", "queued"]
        assert [jobs[str(job)]["state"] for job in range(1, 8)] == states
        assert [jobs[job]["result"] for job in "123"] == ["stored", "stored", "fetched"]
        assert jobs["1"]["rcond"] == pytest.approx(64 / 17 / 16) and jobs["1"]["user"] == "user"
        assert "singular" in cluster.invctl("wait", phases.FAILED, code=3).stderr
        cluster.invctl("timeline", phases.FACTORS, "-o", "job.html")
        cluster.add_workers(1)
        assert phases.fetch_all(cluster) == {}
        assert int(cluster.detach("invert", cluster.save("a.npy", phases.SMALL))) > phases.UPLOADING
        assert old_files(cluster) == ["4711.out"]


def test_migration_may_be_interrupted_anywhere(format_1, tmp_path):
    formats = set()
    for death in itertools.count(1, STRIDE):
        with RestoredCluster(tmp_path / str(death), format_1) as cluster:
            before = {path: path.read_bytes() for path in job_files(cluster)}
            try:
                cluster.start_coordinator(env=flaky_disk(cluster, death=death))
                cluster.coordinator.kill()
                break
            except AssertionError:
                assert cluster.coordinator.wait() == -signal.SIGKILL
            formats.add(version := format_of(cluster))
            assert version == 2 or all(path.read_bytes() == before[path] for path in before)
            cluster.start_coordinator()
            cluster.add_workers(1)
            assert phases.fetch_all(cluster) == {}
            assert old_files(cluster) == []
    assert formats == {1, 2}


def test_result_that_was_damaged_before_the_upgrade_stays_and_is_not_delivered(format_1, tmp_path):
    with RestoredCluster(tmp_path, format_1) as cluster:
        (path,) = job_files(cluster, f"{phases.FACTORS}.results-1")
        flip_a_bit(path, 100)
        cluster.start_coordinator()
        cluster.add_workers(1)
        errors = phases.fetch_all(cluster)
        assert list(errors) == [phases.FACTORS] and "damaged" in errors[phases.FACTORS]
        assert path.exists()
