"""Workers with less memory than the job needs, and scratch disks that fail them."""

import os
import resource
import signal
from pathlib import Path

from harness import PATIENCE, SANITIZED, inverse_residual, random_matrix, wait_until
from relay import Relay

MIB = 1 << 20
A = random_matrix(2000)
BUDGET = 8 * MIB
TIGHT = ("--memory", BUDGET)


def scratch_files(worker):
    """They have no names, but the worker's descriptors lead to them."""
    links = Path(f"/proc/{worker.pid}/fd").iterdir()
    return [link for link in links if os.path.realpath(link).startswith(f"{worker.scratch}/")]


def on_disk(worker):
    return sum(path.stat().st_blocks * 512 for path in scratch_files(worker))


def small_disk():
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (MIB // 8, MIB // 8))


def test_job_larger_than_memory_spills_and_cleans_up(cluster):
    (worker,) = cluster.add_workers(1, *TIGHT)
    idle = worker.peak_memory()
    job = cluster.start_held(0.3, "invert", cluster.save("a.npy", A))
    assert on_disk(worker) > A.nbytes / 2
    cluster.release()
    assert inverse_residual(A, cluster.fetch(job)) < 1
    assert SANITIZED or worker.peak_memory() - idle < A.nbytes
    wait_until(lambda: on_disk(worker) == 0, "the scratch space to be freed")
    assert os.listdir(worker.scratch) == []


def test_blocks_of_a_stalled_upload_give_way_to_a_task(cluster):
    cluster.add_workers(1, *TIGHT)
    small = A[:560, :560]  # as one block, its tasks need more than half of the budget
    with Relay(cluster, "up", [MIB], "hold") as relay:
        arguments = "invert", cluster.save("a.npy", A), "--detach", "--coordinator", relay.address
        client = cluster.spawn("invctl", "submit", *arguments)
        assert relay.reached.wait(PATIENCE)
        client.stop()
        wait_until(
            lambda: cluster.status()["workers"][0]["memory_used_bytes"] > MIB, "blocks to be dealt"
        )
        arguments = "invert", cluster.save("small.npy", small), "--block-size", len(small)
        cluster.invctl("submit", *arguments, "-o", "x.npy")
        assert inverse_residual(small, cluster.load("x.npy")) < 1
        client.resume()
        relay.go_on.set()
        assert client.wait() == 0
    assert inverse_residual(A, cluster.fetch(1)) < 1


def test_damaged_scratch_blocks_are_made_again(cluster):
    (worker,) = cluster.add_workers(1, *TIGHT)
    job = cluster.start_held(0.3, "invert", cluster.save("a.npy", A))
    for path in scratch_files(worker):
        with open(path, "r+b") as file:
            for offset in range(1000, path.stat().st_size, MIB // 4):
                os.pwrite(file.fileno(), b"damage", offset)
    cluster.release()
    assert inverse_residual(A, cluster.fetch(job)) < 1
    assert cluster.status(job)["tasks"]["recomputed"] > 0


def test_full_scratch_disk_fails_the_job_and_spares_the_worker(cluster):
    cluster.add_workers(1, *TIGHT, preexec_fn=small_disk)
    line = cluster.refusal("submit", "invert", cluster.save("a.npy", A), "-o", "x.npy", code=1)
    assert "scratch" in line
    assert not (cluster / "x.npy").exists()
    cluster.invctl("submit", "invert", cluster.save("small.npy", A[:50, :50]), "-o", "x.npy")


def test_work_moves_off_a_full_scratch_disk(cluster):
    cluster.add_workers(1, *TIGHT, preexec_fn=small_disk)
    cluster.add_workers(1)
    cluster.invctl("submit", "invert", cluster.save("a.npy", A), "-o", "x.npy")
    assert inverse_residual(A, cluster.load("x.npy")) < 1
