"""Invgrid and ScaLAPACK on hosts with 1 Gb/s links, and the bytes that cross each link."""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path

from harness import Process
from namespaces import NetworkCluster, in_new_network

from . import peers
from .jobs import Job, time_job
from .session import Sample, Session, Skipped
from .table import Findings

RATE = "1gbit"
ROWS = {"4-workers": 4, "8-workers": 8}
SCALAPACK_HOSTS = 4


def link_bytes(worker: Process) -> tuple[int, int]:
    """Received and sent, as the kernel of the worker's host counts them, headers included."""
    counters = Path(f"/proc/{worker.pid}/net/dev").read_text().split("eth0:")[1].split()
    return int(counters[0]), int(counters[8])


def measure_inside(directory: Path, matrix: Path, hosts: int) -> Sample:
    with NetworkCluster(directory) as cluster:
        workers = [cluster.start_worker_on(host) for host in range(1, hosts + 1)]
        cluster.wait_for_workers(*cluster.workers)
        sample = time_job(cluster, Job("invert", (matrix,)))
        received, sent = zip(*map(link_bytes, workers))
        return {**sample, "link_received": max(received), "link_sent": max(sent)}


def measure(session: Session, n: int, hosts: int) -> Sample:
    with session.scratch() as directory:
        command = [sys.executable, "-m", __name__, directory, session.matrix(n), str(hosts)]
        return json.loads(subprocess.check_output([*in_new_network(hosts, RATE), *command]))


def compare(session: Session, table: Findings, row: str, n: int) -> None:
    hosts, add = ROWS[row], partial(table.add, row, n)
    contestants = {"invgrid": partial(measure, session, n, hosts)}
    if hosts == SCALAPACK_HOSTS and session.wants_peer("scalapack"):
        contestants["scalapack"] = partial(peers.time_scalapack, session, n, hosts, RATE)
    results = dict(session.alternate(contestants))
    ours, theirs = results["invgrid"], results.get("scalapack")
    add("compute_seconds", ours["compute"])
    add("seconds from submit to file", ours["process"])
    for way, bound in (("received", 1.3), ("sent", 1.6)):
        add(f"most {way} by a worker, in matrices", ours[f"most_{way}"] / (8 * n * n), bound)
        add("the same by the link's counter", ours[f"link_{way}"] / (8 * n * n), bound)
    if isinstance(theirs, Skipped):
        table.row(row, n, "ScaLAPACK", "skipped", None, None)
    elif theirs:
        add(f"ScaLAPACK{peers.tuning_of(theirs)}, seconds", theirs["compute"])
        add("compute_seconds over ScaLAPACK's", ours["compute"] / theirs["compute"], 0.5)


def run(session: Session, rows: list[str]) -> None:
    if session.wants_peer("scalapack"):
        print(peers.describe(session, "scalapack"))
    table = Findings("One thread a host, 1 Gb/s links")
    for n in session.orders(8192):
        for row in rows:
            compare(session, table, row, n)


if __name__ == "__main__":
    print(json.dumps(measure_inside(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))))
