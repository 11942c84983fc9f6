"""`invctl run` leaves no process and no file behind, however it ends."""

import os
import resource
import signal
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from harness import SANITIZED, inverse_residual, is_running, random_matrix, wait_until

LARGE = random_matrix(2000)


def files(sandbox):
    paths = sandbox.directory.rglob("*")
    return sorted(path.name for path in paths if path.is_file() and path.suffix != ".log")


def start(sandbox, *options):
    """Returns invctl, its coordinator's pid and its two workers' pids. The workers are stopped."""
    job = ("run", "invert", sandbox.save("a.npy", LARGE), "-o", "x.npy", "--workers", 2)
    client = sandbox.spawn("invctl", *job, *options)

    def daemons():
        assert client.alive, client.log
        pids = Path(f"/proc/{client.pid}/task/{client.pid}/children").read_text().split()
        # Not `comm`, which changes during exec, before the arguments can be read.
        commands = [Path(f"/proc/{pid}/cmdline").read_text() for pid in pids]
        started = len(pids) == 3 and all(command.startswith("invgrid-") for command in commands)
        return started and [int(pid) for pid in pids]

    coordinator, *workers = wait_until(daemons, "the daemons")
    send(workers, signal.SIGSTOP)
    return client, coordinator, workers


def send(pids, number):
    for pid in pids:
        os.kill(pid, number)


def option(pid, name):
    words = Path(f"/proc/{pid}/cmdline").read_text().split("\0")
    return words[words.index(name) + 1]


def test_threads_and_memory_are_shared_and_nothing_stays(sandbox):
    client, coordinator, workers = start(sandbox, "--threads", 3, "--memory", "128M")
    assert [option(worker, "--threads") for worker in workers] == ["2", "1"]
    assert [int(option(worker, "--memory")) for worker in workers] == [64 << 20] * 2
    send(workers, signal.SIGCONT)
    assert client.wait() == 0
    assert inverse_residual(LARGE, sandbox.load("x.npy")) < 1
    assert not any(map(is_running, [coordinator, *workers]))
    assert files(sandbox) == ["a.npy", "x.npy"]


@pytest.mark.parametrize(
    ("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, -15), (signal.SIGKILL, -9)]
)
def test_signal_takes_the_daemons_along(sandbox, number, code):
    client, coordinator, workers = start(sandbox)
    client.send(number)
    assert client.wait() == code
    wait_until(lambda: not any(map(is_running, [coordinator, *workers])), "the daemons to die")
    assert files(sandbox) == ["a.npy"]


@pytest.mark.parametrize("victims", ["coordinator", "worker"])
def test_death_of_the_daemons_is_reported(sandbox, victims):
    client, coordinator, workers = start(sandbox)
    send(workers if victims == "worker" else [coordinator], signal.SIGKILL)
    assert client.wait() == 1
    assert victims in client.log
    assert not any(map(is_running, [coordinator, *workers]))
    assert files(sandbox) == ["a.npy"]


def test_death_of_the_workers_is_noticed_between_requests(sandbox):
    """The kills fall at many moments of the start, some as the coordinator admits the job."""
    for round_number in range(30):
        client, _, workers = start(sandbox)
        time.sleep(round_number % 10 / 1000)
        send(workers, signal.SIGKILL)
        assert client.wait() == 1


def test_one_worker_of_two_may_die(sandbox):
    client, _, workers = start(sandbox)
    send(workers[:1], signal.SIGKILL)
    send(workers[1:], signal.SIGCONT)
    assert client.wait() == 0
    assert inverse_residual(LARGE, sandbox.load("x.npy")) < 1


def test_more_threads_than_a_worker_takes_mean_more_workers(sandbox):
    job = ("run", "invert", sandbox.save("a.npy", LARGE[:200, :200]), "-o", "x.npy")
    assert len(sandbox.report(*job, "--threads", 65, "--block-size", 20)["workers"]) == 2
    sandbox.invctl(*job, "--threads", 65, "--workers", 1)


def test_large_pool_shares_its_leaves_and_goes_on(sandbox):
    """The first leaf is long enough to reserve eight threads while other steps are waiting."""
    a = random_matrix(3400)
    options = ("--threads", 8, "--workers", 1, "--block-size", 1500)
    sandbox.invctl("run", "invert", sandbox.save("a.npy", a), "-o", "x.npy", *options)
    probe = random_matrix(len(a), 1, seed=1)
    assert abs(a @ (sandbox.load("x.npy") @ probe) - probe).max() < 1e-8


def test_coordinator_with_inherited_files_needs_its_socket(sandbox):
    key = sandbox / "key"
    key.write_text("ab" * 32)
    coordinator = sandbox.spawn("invgrid-coordinator", "--lent-files", "--key-file", key)
    assert coordinator.wait() == 2
    assert "invctl run" in coordinator.log


def test_memory_without_its_unit_is_refused(sandbox):
    a = sandbox.save("a.npy", LARGE[:2, :2])
    assert "--memory" in sandbox.refusal("run", "invert", a, "-o", "x.npy", "--memory", 512)


def test_memory_that_the_threads_use_up_is_refused(sandbox):
    job = ("run", "invert", sandbox.save("a.npy", LARGE[:9, :9]), "-o", "x.npy")
    assert "--threads" in sandbox.refusal(*job, "--threads", 16, "--memory", "64M")


@pytest.mark.skipif(SANITIZED, reason="the sanitizer needs more stack")
def test_small_stack_limit_does_not_matter(sandbox):
    a = LARGE[:400, :400] + LARGE[:400, :400].T + 400 * np.eye(400)
    limit = partial(resource.setrlimit, resource.RLIMIT_STACK, (320 << 10, 320 << 10))
    sandbox.invctl("run", "invert", sandbox.save("a.npy", a), "-o", "x.npy", preexec_fn=limit)
    assert inverse_residual(a, sandbox.load("x.npy")) < 1


def test_pipes_in_and_out(sandbox):
    job = (
        "run",
        "multiply",
        "-",
        "-",
        "-o",
        "-",
        "--input-format",
        "csv",
        "--output-format",
        "csv",
    )
    text = sandbox.invctl(*job, input="1,2\n3,4\n").stdout
    assert [[float(x) for x in line.split(",")] for line in text.split()] == [[7, 10], [15, 22]]
    assert files(sandbox) == []
