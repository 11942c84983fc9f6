"""Damage to the state directory, and errors that pass. DAMAGES says how many seeds to try, and
FIRST_SEED where to begin."""

import os
import random
import shutil
import sqlite3

import numpy as np
import pytest

import phases
from harness import TIMEOUT, Cluster, inverse_residual, random_matrix, wait_until
from relay import Relay
from state import RestoredCluster, flaky_disk, flip_a_bit, job_files

FIRST_SEED = int(os.environ.get("FIRST_SEED", 0))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("DAMAGES", 16)))


@pytest.fixture(scope="module")
def states(tmp_path_factory):
    """A directory with a job in every phase, as a kill and as a clean stop leave it."""
    directory = tmp_path_factory.mktemp("states")
    with Cluster(directory) as cluster:
        phases.fill(cluster)
        cluster.coordinator.stop()
        shutil.copytree(cluster.state_directory, directory / "killed")
        assert cluster.coordinator.terminate() == 0
        shutil.copytree(cluster.state_directory, directory / "stopped")
    return directory


def damage(directory, draw):
    """Half of the damage goes to the database, and there to bytes that are in use."""
    paths = sorted(path for path in directory.rglob("*") if path.is_file() and path.stat().st_size)
    database = [path for path in paths if path.name in ("jobs.db", "jobs.db-wal")]
    path = draw.choice(draw.choice([paths, database]))
    content = np.fromfile(path, np.uint8)
    used = np.flatnonzero(content)
    offset = int(draw.choice(used if len(used) and draw.random() < 0.7 else range(len(content))))
    if draw.random() < 0.75:
        flip_a_bit(path, offset, draw.randrange(8))
    else:
        os.truncate(path, draw.choice([0, offset, offset]))
    print(f"damaged {path.name} at {offset} of {len(content)}")
    return path


def owner(path):
    return int(path.name.split(".")[0]) if path.parent.name == "jobs" else None


def start_despite_damage(cluster):
    try:
        cluster.start_coordinator()
    except AssertionError:
        # A bit of the format's number cannot be told from a newer release. The advice must work.
        assert cluster.coordinator.wait() == 1 and "move it away" in cluster.coordinator.log
        for path in cluster.state_directory.glob("jobs.db*"):
            path.unlink()
        cluster.start_coordinator()


@pytest.mark.parametrize("seed", SEEDS)
def test_damage_harms_only_the_job_whose_file_it_is(states, tmp_path, seed):
    draw = random.Random(seed)
    how = draw.choice(["killed", "stopped", "running"])
    with RestoredCluster(tmp_path, states / how.replace("running", "killed")) as cluster:
        whole = {path: path.read_bytes() for path in job_files(cluster)}
        if how == "running":
            cluster.start_coordinator()
            cluster.coordinator.stop()
        harmed = damage(cluster.state_directory, draw)
        if how == "running" and harmed.name == "jobs.db-shm":
            cluster.coordinator.kill()  # SQLite maps that file, and takes it for its own memory
        elif how == "running":
            cluster.coordinator.resume()
        if how != "running" or not cluster.coordinator.alive:
            start_despite_damage(cluster)
        cluster.add_workers(1)
        errors = phases.fetch_all(cluster)
        assert set(errors) <= {owner(harmed)}, errors
        assert all("damaged" in message for message in errors.values()), errors
        assert int(cluster.detach("invert", cluster.save("a.npy", phases.SMALL))) > phases.UPLOADING
        for path, content in whole.items():
            finished = owner(path) in (phases.RUNNING, phases.QUEUED) and owner(path) not in errors
            of_attempt = owner(path) == phases.RUNNING and not path.match("*.input-*")
            if path != harmed and not finished and not of_attempt:
                assert path.read_bytes() == content, path.name


@pytest.mark.parametrize("harm", [os.unlink, lambda path: os.truncate(path, 0)])
def test_jobs_are_restored_when_the_database_is_gone(states, tmp_path, harm):
    with RestoredCluster(tmp_path, states / "stopped") as cluster:
        harm(cluster.state_directory / "jobs.db")
        cluster.start_coordinator()
        assert "restored from their files" in cluster.coordinator.log
        cluster.add_workers(1)
        assert phases.fetch_all(cluster) == {}
        assert int(cluster.detach("invert", cluster.save("a.npy", phases.SMALL))) > 10_000


def test_changed_option_in_a_record_is_found(states, tmp_path):
    with RestoredCluster(tmp_path, states / "stopped") as cluster:
        path = cluster.state_directory / "jobs.db"
        shift = np.array(phases.SHIFT, ">f8").tobytes()
        assert shift in path.read_bytes()
        path.write_bytes(path.read_bytes().replace(shift, np.array(14.345, ">f8").tobytes()))
        cluster.start_coordinator()
        assert "jobs.db is damaged" in cluster.coordinator.log
        assert list(cluster.state_directory.glob("jobs.db.damaged-*"))
        cluster.add_workers(1)
        assert phases.fetch_all(cluster) == {}


def test_files_that_come_back_revive_their_jobs(states, tmp_path):
    with RestoredCluster(tmp_path, states / "stopped") as cluster:
        jobs = cluster.state_directory / "jobs"
        shutil.rmtree(jobs)
        cluster.coordinator_options = "--keep-fetched", 0
        cluster.start_coordinator()
        wait_until(lambda: cluster.status(phases.FETCHED)["result"] == "deleted", "it to expire")
        assert "input is missing" in cluster.invctl("wait", phases.QUEUED, code=1).stderr
        assert "--force" in cluster.refusal("forget", phases.QUEUED)
        assert cluster.coordinator.terminate() == 0
        shutil.copytree(states / "stopped/jobs", jobs, dirs_exist_ok=True)
        cluster.start_coordinator()
        cluster.add_workers(1)
        assert phases.fetch_all(cluster) == {}


def test_database_that_cannot_be_replaced_yet_keeps_its_sound_records(states, tmp_path):
    with RestoredCluster(tmp_path, states / "stopped") as cluster:
        flag = cluster / "flaky"
        cluster.start_coordinator(env=flaky_disk(cluster, flag=flag, call="rename", one_in=1))
        flag.touch()
        database = sqlite3.connect(cluster.state_directory / "jobs.db")
        database.execute(f"UPDATE entries SET checksum = 0 WHERE job = {phases.FACTORS}")
        database.commit()
        database.close()
        wait_until(lambda: any("cannot replace" in event for event in cluster.events()), "a try")
        cluster.invctl("fetch", phases.LABELLED, "-o", "x.csv")
        flag.unlink()
        assert cluster.status(phases.FACTORS)["result"] == "stored"
        assert "singular" in cluster.invctl("wait", phases.FAILED, code=3).stderr


def test_stored_result_is_a_plain_matrix_file(states):
    (finished,) = (states / "stopped/jobs").glob(f"{phases.FETCHED}.*.npy")
    assert inverse_residual(phases.SMALL, np.load(finished)) < 1
    (unfinished,) = (states / "stopped/jobs").glob(f"{phases.RUNNING}.*.npy")
    with pytest.raises(ValueError):
        np.load(unfinished)


def test_somebody_elses_database_is_left_alone(cluster):
    assert cluster.coordinator.terminate() == 0
    shutil.rmtree(cluster.state_directory)
    cluster.state_directory.mkdir()
    path = cluster.state_directory / "jobs.db"
    database = sqlite3.connect(path)
    database.execute("CREATE TABLE jobs (name)")
    database.close()
    before = path.read_bytes()
    with pytest.raises(AssertionError, match="not Invgrid's"):
        cluster.start_coordinator()
    assert cluster.coordinator.wait() == 1 and path.read_bytes() == before


@pytest.mark.parametrize("command", ["submit", "fetch", "wait"])
def test_waiting_client_does_not_take_another_job_with_its_number(cluster, command):
    arguments = "invert", cluster.save("a.npy", random_matrix(20))
    if command != "submit":
        arguments = (cluster.detach(*arguments),)
    output = () if command == "wait" else ("-o", "x.npy")
    with Relay(cluster, "down", [3000], "hold") as relay:
        relay.go_on.set()
        client = cluster.spawn(
            "invctl", command, *arguments, *output, "--coordinator", relay.address
        )
        assert relay.reached.wait(TIMEOUT)  # the first reports have come
        client.stop()
        cluster.coordinator.kill()
        shutil.rmtree(cluster.state_directory)
        cluster.start_coordinator()
        cluster.add_workers(1)
        assert cluster.detach("invert", cluster.save("b.npy", random_matrix(20, seed=1))) == "1"
        cluster.invctl("wait", 1)
        client.resume()
        assert client.wait() == 1
    assert "another job has its number" in client.log and not (cluster / "x.npy").exists()


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 8])
def test_errors_that_pass_cost_no_job(cluster, seed):
    flag = cluster / "flaky"
    cluster.coordinator.kill()
    cluster.start_coordinator(env=flaky_disk(cluster, flag=flag, one_in=100, seed=seed))
    cluster.add_workers(2)
    a = random_matrix(48, seed=seed)
    cluster.save("a.npy", a)
    flag.touch()
    submit = "submit", "invert", "a.npy", "--block-size", 16
    waiting = [cluster.spawn("invctl", *submit, "-o", f"x{i}.npy") for i in range(3)]
    detached = [cluster.spawn("invctl", *submit, "--detach") for _ in range(3)]
    for i, client in enumerate(waiting):
        assert client.wait() == 0 and inverse_residual(a, cluster.load(f"x{i}.npy")) < 1
    for client in detached:
        assert client.wait() == 0 and inverse_residual(a, cluster.fetch(client.stdout.strip())) < 1
    flag.unlink()
    wait_until(lambda: not job_files(cluster, "*.input-*"), "the inputs to go")


def test_job_waits_for_a_disk_that_fails_every_call(cluster):
    flag = cluster / "flaky"
    a = random_matrix(100)
    job = cluster.detach("invert", cluster.save("a.npy", a))
    cluster.coordinator.kill()
    cluster.start_coordinator(env=flaky_disk(cluster, flag=flag, one_in=1))
    flag.touch()
    cluster.add_workers(1)
    client = cluster.spawn("invctl", "fetch", job, "-o", "x.npy")
    cause = "the coordinator's disk (cannot open: Input/output error"
    wait_until(lambda: cause in (cluster.status(job)["waiting_for"] or ""), "status to say why")
    wait_until(lambda: cause in client.log, "the client to say why")
    flag.unlink()
    assert client.wait() == 0 and inverse_residual(a, cluster.load("x.npy")) < 1
