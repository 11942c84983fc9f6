"""Workers that offer more memory than they may use, and are restarted as they die."""

import resource
from pathlib import Path

import pytest

from harness import SANITIZED, Cluster, Process, inverse_residual, random_matrix, wait_until

BOAST = "--memory", "1G"
ROOM = 24 << 20


def resident_bytes(process: Process) -> int:
    return int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * resource.getpagesize()


@pytest.mark.skipif(SANITIZED, reason="a sanitizer's own memory hides the job's")
def test_job_that_kills_workers_fails_although_no_coordinator_sees_three_die(
    cluster: Cluster,
) -> None:
    """The test stands in for the kernel and for systemd."""
    cluster.add_workers(1, *BOAST)
    limit = resident_bytes(cluster.workers["w1"]) + ROOM
    a = random_matrix(3000)
    job = cluster.detach("invert", cluster.save("a.npy", a), "--block-size", 32)
    client = cluster.spawn("invctl", "wait", job)
    for deaths in range(1, 21):
        worker = cluster.workers["w1"]
        wait_until(lambda w=worker: resident_bytes(w) > limit or not client.alive, "a death")
        if not client.alive:
            break
        worker.kill()
        wait_until(lambda: not cluster.worker_names(), "the death to be noticed")
        if deaths % 2 == 0:
            assert cluster.coordinator.terminate() == 0
            cluster.start_coordinator()
        cluster.add_workers(1, *BOAST, name="w1")
    else:
        pytest.fail("the job goes on after 20 deaths")
    assert client.wait() == 1 and "--memory is really free" in client.log
    cluster.invctl("submit", "invert", cluster.save("small.npy", a[:50, :50]), "-o", "x.npy")
    assert inverse_residual(a[:50, :50], cluster.load("x.npy")) < 1
