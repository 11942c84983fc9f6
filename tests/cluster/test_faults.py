"""Workers that die, join and leave in the middle of a job."""

import signal

import numpy as np
import pytest

from harness import (
    inverse_residual,
    positive_definite,
    product_residual,
    random_matrix,
    wait_until,
)

ORDER = 1500
A = random_matrix(ORDER)
B = random_matrix(ORDER, 600, seed=1)
SYMMETRIC = positive_definite(ORDER)


def factor_residual(cluster):
    lower, upper, p = (cluster.load(f"x.npy/{name}.npy") for name in "LUp")
    return product_residual(lower, upper, A[p])


CASES = {
    "invert": ("invert a.npy", lambda c: inverse_residual(A, c.load("x.npy"))),
    "cholesky": ("invert s.npy", lambda c: inverse_residual(SYMMETRIC, c.load("x.npy"))),
    "block-recursive": (
        "invert s.npy --method block-recursive",
        lambda c: inverse_residual(SYMMETRIC, c.load("x.npy")),
    ),
    "solve": ("solve a.npy b.npy", lambda c: product_residual(A, c.load("x.npy"), B)),
    "multiply": ("multiply a.npy s.npy", lambda c: product_residual(A, SYMMETRIC, c.load("x.npy"))),
    "factor": ("factor a.npy", factor_residual),
}


def start_inversion(cluster, workers, share):
    cluster.add_workers(workers)
    return cluster.start_held(share, "invert", cluster.save("a.npy", A), "--block-size", 96)


@pytest.mark.parametrize("case", CASES)
def test_operation_survives_a_killed_worker(cluster, case):
    arguments, residual = CASES[case]
    for name, matrix in {"a.npy": A, "b.npy": B, "s.npy": SYMMETRIC}.items():
        cluster.save(name, matrix)
    cluster.add_workers(3)
    job = cluster.start_held(0.25, *arguments.split(), "--block-size", 128)
    cluster.busiest_worker().kill()
    cluster.release()
    cluster.invctl("fetch", job, "-o", "x.npy")
    assert residual(cluster) < 1


def test_answer_is_the_same_after_every_worker_has_died(cluster):
    job = start_inversion(cluster, 3, 0)
    for share, worker in zip((0, 0.3, 0.6), list(cluster.workers.values()), strict=True):
        cluster.hold_at(job, share)
        worker.kill()
    wait_until(lambda: "a worker" in (cluster.status(job)["waiting_for"] or ""))
    assert any("w3" in event for event in cluster.losses())
    assert "no workers" in cluster.invctl("status").stdout
    cluster.add_workers(1)
    survivor = cluster.fetch(job)
    assert cluster.status(job)["tasks"]["recomputed"] > 0
    assert inverse_residual(A, survivor) < 1
    undisturbed = cluster.fetch(cluster.detach("invert", "a.npy", "--block-size", 96))
    assert np.array_equal(survivor, undisturbed)


def test_worker_that_joins_takes_a_share(cluster):
    job = start_inversion(cluster, 1, 0.05)
    cluster.add_workers(1)
    cluster.release()
    assert inverse_residual(A, cluster.fetch(job)) < 1
    assert {worker["name"] for worker in cluster.status(job)["workers"] if worker["tasks"]} == {
        "w1",
        "w2",
    }


@pytest.mark.parametrize("how", ["drain", "SIGTERM"])
def test_leaving_worker_hands_its_blocks_over(cluster, how):
    job = start_inversion(cluster, 2, 0.3)
    leaver = cluster.workers["w1"]
    if how == "drain":
        client = cluster.spawn("invctl", "drain", "w1")
        leaver.resume()
        wait_until(lambda: "draining" in cluster.invctl("status").stdout or not client.alive)
        cluster.release()
        assert client.wait() == 0
        assert cluster.worker_names() == {"w2"}
    else:
        leaver.send(signal.SIGTERM)
        cluster.release()
    assert leaver.wait() == 0
    assert inverse_residual(A, cluster.fetch(job)) < 1
    assert cluster.losses() == []


def test_frozen_worker_is_overtaken(cluster):
    job = start_inversion(cluster, 2, 0.3)
    frozen = cluster.busiest_worker()
    for worker in set(cluster.workers.values()) - {frozen}:
        worker.resume()
    assert inverse_residual(A, cluster.fetch(job)) < 1
    tasks = cluster.status(job)["tasks"]
    assert tasks["speculated"] + tasks["recomputed"] > 0


def test_worker_may_start_before_its_coordinator(cluster):
    assert cluster.coordinator.terminate() == 0
    worker = cluster.start_worker()
    wait_until(lambda: cluster.address in worker.log, "a first attempt")
    cluster.start_coordinator()
    cluster.wait_for_workers("w1")
