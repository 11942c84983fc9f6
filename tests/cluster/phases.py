"""A state directory with a job in every phase, and the results that those jobs must have.

As a program, it writes such a directory to a .tar.xz file with the programs in $INVGRID_BIN.
format-1.tar.xz was made so, with those of release 0.1.0.
"""

import sys
import tarfile
import tempfile

import numpy as np

from harness import MIB, TIMEOUT, Cluster, inverse_residual, product_residual, wait_until
from relay import Relay
from state import job_files

LABELLED, FACTORS, FETCHED, FAILED, RUNNING, QUEUED, UPLOADING = range(1, 8)
SHIFT = 12.345


def pattern(order):
    """Small whole numbers that repeat, so that the files compress well."""
    rows, columns = np.indices((order, order))
    return (rows * 3 + columns * 5 + rows * columns) % 7 - 3.0


SMALL = pattern(30) + np.diag(np.arange(30) + 5.5)
LARGE = pattern(480)


def fill(cluster):
    """Leaves the cluster without workers, and with its coordinator running."""
    cluster.environment["USER"] = "user"
    (worker,) = cluster.add_workers(1)
    (cluster / "table.csv").write_text(",x,y\nu,4,1\nv,0,16\n")
    small, large = cluster.save("small.npy", SMALL), cluster.save("large.npy", LARGE)
    cluster.invctl("wait", cluster.detach("invert", "table.csv"))
    cluster.invctl("wait", cluster.detach("factor", small, "--block-size", 8))
    cluster.invctl("submit", "invert", small, "-o", "x.npy", "--block-size", 8)
    cluster.invctl(
        "wait", cluster.detach("invert", cluster.save("ones.npy", np.ones((3, 3)))), code=3
    )
    job = cluster.start_held(0.1, "multiply", large, large, "--block-size", 24)
    while not (report := cluster.status(job))["result_bytes"]:
        cluster.hold_at(job, report["progress"])
    worker.kill()
    cluster.detach("invert", small, "--shift", SHIFT)
    with Relay(cluster, "up", [MIB], "hold") as relay:
        arguments = "submit", "invert", large, "--detach", "--coordinator", relay.address
        client = cluster.spawn("invctl", *arguments)
        assert relay.reached.wait(TIMEOUT)
        wait_until(lambda: job_files(cluster, f"{UPLOADING}.*input-a"), "the upload to begin")
        relay.fault = "cut"
        client.kill()


def is_right(cluster, job):
    if job == LABELLED:
        return (cluster / "1.csv").read_text() == ",u,v\nx,0.25,-0.015625\ny,0.0,0.0625\n"
    if job == FACTORS:
        lower, upper, order = (cluster.load(f"2/{name}.npy") for name in ("L", "U", "p"))
        return product_residual(lower, upper, SMALL[order]) < 1
    result = cluster.load(f"{job}.npy")
    if job == RUNNING:
        return np.array_equal(result, LARGE @ LARGE)
    return inverse_residual(SMALL + SHIFT * np.eye(30) * (job == QUEUED), result) < 1


def fetch_all(cluster):
    """Returns the message of each job that has a result and does not deliver it."""
    errors = {}
    for job in (LABELLED, FACTORS, FETCHED, RUNNING, QUEUED):
        output = {LABELLED: "1.csv", FACTORS: "2"}.get(job, f"{job}.npy")
        result = cluster.invctl("fetch", job, "-o", output, code=None)
        if result.returncode == 0:
            assert is_right(cluster, job), f"job {job} is wrong, with exit code 0"
        else:
            assert result.returncode in (1, 2) and not (cluster / output).exists(), result.stderr
            errors[job] = result.stderr
    return errors


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, Cluster(directory) as cluster:
        fill(cluster)
        cluster.coordinator.kill()
        with tarfile.open(sys.argv[1], "w:xz") as archive:
            archive.add(cluster.state_directory, "state")
