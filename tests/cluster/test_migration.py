"""A state directory that release 0.1.0 wrote. See phases.py."""

import itertools
import os
import random
import shutil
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


def change(cluster, statement):
    database = sqlite3.connect(cluster.state_directory / "jobs.db")
    assert database.execute(statement).rowcount > 0
    database.commit()
    database.close()


def change_a_block(assignment, job, output=0):
    first = f"SELECT min(sequence) FROM blocks WHERE job = {job} AND output = {output} AND length"
    statement = f"UPDATE blocks SET {assignment} WHERE sequence = ({first})"
    return lambda cluster: change(cluster, statement)


@pytest.mark.parametrize(
    ("job", "harm"),
    [
        (2, lambda cluster: flip_a_bit(*job_files(cluster, "2.results-1"), 100)),
        (2, lambda cluster: change(cluster, "UPDATE jobs SET state = 3 WHERE id = 2")),
        (2, change_a_block("length = length - 4", 2, output=1)),
        (2, change_a_block("output = 1", 2)),
        (3, change_a_block("length = length - 8", 3)),
        (3, change_a_block("first_row = first_row + 1", 3)),
        (3, change_a_block("job = 35", 3)),
        (6, lambda cluster: job_files(cluster, "6.looks")[0].unlink()),
    ],
)
def test_job_that_was_damaged_before_the_upgrade_keeps_its_files(format_1, tmp_path, job, harm):
    with RestoredCluster(tmp_path, format_1) as cluster:
        harm(cluster)
        before = {path: path.read_bytes() for path in job_files(cluster, f"{job}.[ir]*")}
        cluster.start_coordinator()
        assert "damaged" in cluster.refusal("fetch", job, "-o", "x", code=1)
        cluster.invctl("fetch", phases.LABELLED, "-o", "1.csv")
        cluster.restart_coordinator()
        assert before and all(path.read_bytes() == before[path] for path in before)


@pytest.mark.parametrize("seed", range(int(os.environ.get("MIGRATION_DAMAGES", 4))))
def test_damaged_log_of_format_1_costs_no_matrix(format_1, tmp_path, seed):
    with RestoredCluster(tmp_path, format_1) as cluster:
        log = cluster.state_directory / "jobs.db-wal"
        flip_a_bit(log, random.Random(seed).randrange(log.stat().st_size))
        cluster.start_coordinator()
        cluster.add_workers(1)
        unfinished = [job["job"] for job in cluster.status()["jobs"] if job["uploaded"] < 1]
        for job in unfinished:
            cluster.invctl("forget", job, "--force")
        for job in phases.fetch_all(cluster):
            assert job_files(cluster, f"{job}.results-1") or job_files(cluster, f"{job}.input-a")


@pytest.mark.parametrize("seed", range(int(os.environ.get("MIGRATION_DAMAGES", 4))))
def test_migration_that_meets_errors_loses_nothing(format_1, tmp_path, seed):
    with RestoredCluster(tmp_path, format_1) as cluster:
        call = ["fdatasync", "link", "fsync", "unlink", "pwrite64", "open", "pwrite"][seed % 7]
        (flag := cluster / "flaky").touch()
        flaky = flaky_disk(cluster, flag=flag, call=call, one_in=1 + seed // 7, seed=seed)
        try:
            cluster.start_coordinator(env=flaky)
            cluster.coordinator.kill()
        except AssertionError:
            assert cluster.coordinator.wait() == 1 and call != "link"
        cluster.start_coordinator()
        cluster.add_workers(1)
        assert phases.fetch_all(cluster) == {}


def test_old_database_that_is_put_back_costs_no_job(format_1, tmp_path):
    with RestoredCluster(tmp_path, format_1) as cluster:
        cluster.start_coordinator()
        assert cluster.coordinator.terminate() == 0
        for path in format_1.glob("jobs.db*"):
            shutil.copy(path, cluster.state_directory)
        cluster.start_coordinator()
        cluster.add_workers(1)
        assert phases.fetch_all(cluster) == {}


def test_upgrade_waits_for_files_that_are_not_there_yet(format_1, tmp_path):
    with RestoredCluster(tmp_path, format_1) as cluster:
        shutil.rmtree(cluster.state_directory / "jobs")
        with pytest.raises(AssertionError, match="Put their files back"):
            cluster.start_coordinator()
        assert cluster.coordinator.wait() == 1 and format_of(cluster) == 1
