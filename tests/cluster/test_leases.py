"""Stalls that outlast a lease. Three clusters stall together, so there is only one long wait."""

import contextlib
import ctypes
import os
from types import SimpleNamespace

import pytest

from harness import Cluster, inverse_residual, random_matrix, wait_until

A = random_matrix(1500)
PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4206, 0x4207
WAIT_FOR_THREADS = 0x40000000


@contextlib.contextmanager
def pool_frozen(worker):
    """Holds all the worker's threads but its event loop's, as an endless BLAS call or write would.

    Yields whether the system allows that.
    """
    ptrace = ctypes.CDLL(None).ptrace
    ptrace.argtypes = [ctypes.c_long] * 4
    threads = [int(name) for name in os.listdir(f"/proc/{worker.pid}/task")]
    held = [tid for tid in threads if tid != worker.pid and ptrace(PTRACE_SEIZE, tid, 0, 0) == 0]
    for thread in held:
        ptrace(PTRACE_INTERRUPT, thread, 0, 0)
        os.waitpid(thread, WAIT_FOR_THREADS)
    try:
        yield bool(held)
    finally:
        for thread in held:
            ptrace(PTRACE_DETACH, thread, 0, 0)


@pytest.fixture(scope="module")
def stalls(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        clusters = [
            stack.enter_context(Cluster(tmp_path_factory.mktemp("stall"), workers=count))
            for count in (1, 2, 2)
        ]
        busy, napping, abandoned = clusters
        for cluster in clusters:
            cluster.save("a.npy", A)
        # An idle thread holds no lock that the event loop might need.
        with pool_frozen(busy.workers["w1"]) as busy.frozen:
            busy.job = busy.detach("invert", "a.npy")
            napping.job = napping.start_held(0.2, "invert", "a.npy", "--block-size", 96)
            napping.coordinator.stop()
            napping.release()
            abandoned.job = abandoned.start_held(0.3, "invert", "a.npy", "--block-size", 96)
            abandoned.workers["w2"].resume()
            # This eviction is the clock: the other two stalls began earlier.
            wait_until(lambda: abandoned.worker_names() == {"w2"}, "the lease to run out")
            busy.during = busy.status()
        napping.coordinator.resume()
        yield SimpleNamespace(busy=busy, napping=napping, abandoned=abandoned)


def test_stopped_worker_loses_its_work_and_rejoins_harmlessly(stalls):
    cluster = stalls.abandoned
    assert [event.split()[1] for event in cluster.evictions()] == ["w1"]
    first = cluster.fetch(cluster.job)
    assert inverse_residual(A, first) < 1
    cluster.release()
    cluster.wait_for_workers("w1")
    report = cluster.report("submit", "invert", "a.npy", "-o", "x.npy", "--block-size", 96)
    assert {worker["name"] for worker in report["workers"] if worker["tasks"]} == {"w1", "w2"}
    assert (cluster.load("x.npy") == first).all()
    assert (cluster.fetch(cluster.job) == first).all()


def test_stopped_coordinator_evicts_nobody(stalls):
    cluster = stalls.napping
    assert inverse_residual(A, cluster.fetch(cluster.job)) < 1
    assert cluster.worker_names() == {"w1", "w2"}
    assert cluster.evictions() == [] and cluster.losses() == []
    assert sum("joined" in event for event in cluster.events()) == 2


def test_heartbeats_go_on_while_computing_and_spilling_stand_still(stalls):
    cluster = stalls.busy
    if not cluster.frozen:
        pytest.skip("ptrace is not allowed")
    assert cluster.during["jobs"][0]["progress"] == 0
    assert [worker["name"] for worker in cluster.during["workers"]] == ["w1"]
    assert inverse_residual(A, cluster.fetch(cluster.job)) < 1
    assert cluster.evictions() == [] and cluster.losses() == []
