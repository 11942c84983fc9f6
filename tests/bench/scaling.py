"""A cluster far larger than this machine: its simulated efficiency, and what that rests on."""

import json
import subprocess
from functools import partial

from harness import BIN

from .session import Sample, Session
from .table import Table

ROWS = ("efficiency", "leaf")
LEAF = BIN.parent / "tests/bench/leaf"
SERVERS, THREADS = 16, 32
JOIN_SECONDS = 100e-6  # assumed: to wake a pool for a round of pieces, and hear from the last


def efficiency(session: Session) -> None:
    title = f"Simulated: {SERVERS} servers of {THREADS} cores on 10 Gb/s links"
    table = Table(title, "n", "GFLOP/s a server", "Computing, s", "Efficiency", "Target", "Met")
    cluster = ("--workers", SERVERS, "--threads", THREADS, "--memory", "256G")
    for n in session.orders(200000):
        for gflops in (1000, 1600, 2900):
            plan = session.inputs.report(
                "plan", "invert", "--size", n, *cluster, "--gflops", gflops
            )
            share = plan["efficiency"]
            table.row(n, gflops, plan["compute_seconds"], share, 0.85, share >= 0.85)


def time_leaf(n: int, place: float) -> Sample:
    command = [str(word) for word in (LEAF, n, SERVERS, THREADS, place)]
    found = json.loads(subprocess.check_output(command))
    leaf, update = found["leaf"], found["update"]
    # The simulator's speed is that of the update steps.
    alone = leaf["cost"] / (update["cost"] / update["seconds"])
    return {
        "rows": found["rows"],
        "alone": leaf["seconds"],
        "serial": leaf["serial"],
        "pool": leaf["span"] + leaf["joins"] * JOIN_SECONDS,
        "assumed": min(alone, alone / THREADS + leaf["allowed"]),
    }


def leaves(session: Session) -> None:
    columns = ("Rows", "One thread, s", "Serial, s", f"Booked to {THREADS} threads, s")
    table = Table("An LU leaf on the real kernels", *columns, "The simulator's time, s", "Met")
    for n in session.orders(200000):
        contestants = {
            place: partial(time_leaf, n, place) for place in (0, 0.25, 0.5, 0.75, 0.9, 0.98)
        }
        for _, leaf in session.alternate(contestants):
            times = (leaf[name] for name in ("alone", "serial", "pool", "assumed"))
            table.row(leaf["rows"], *times, leaf["pool"] <= leaf["assumed"])


def run(session: Session, rows: list[str]) -> None:
    for row, experiment in zip(ROWS, (efficiency, leaves), strict=True):
        if row in rows:
            experiment(session)
