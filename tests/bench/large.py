"""One inverse with more entries than 32 bits can count."""

import json
import os
import shutil
import time
from functools import partial

from .jobs import inversion, time_invctl
from .session import Session
from .table import Findings

ROWS = ("invert",)
GB = 1e9


def invert(session: Session, table: Findings, n: int) -> None:
    def free() -> int:
        return shutil.disk_usage(session.directory).free

    add, matrix = partial(table.add, "invert", n), 8 * n * n
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") * 3 // 4
    # The input, the result, what memory cannot hold of the workers' two copies, and some spare.
    needed, least_free = 2 * matrix + max(0, 2 * matrix - memory) + GB, free()
    add("disk budget, GB", needed / GB, least_free / GB)
    if needed > least_free:
        raise SystemExit(f"too little room in {session.directory.parent}; choose another directory")
    free_before, job = least_free, inversion(session, n)
    with session.sandbox() as sandbox:
        start = time.perf_counter()
        client = sandbox.spawn("invctl", *job.arguments("run", "--json", "--memory", memory))
        while client.alive:
            least_free = min(least_free, free())
            time.sleep(0.1)
        assert client.wait() == 0, client.log
        add("seconds from file to file", time.perf_counter() - start)
        report = json.loads(client.stdout)
        for name in ("compute_seconds", "gflops", "residual"):
            add(name, float(report[name]))
        add("most disk in use, GB", (free_before - least_free) / GB, needed / GB)
        seconds = time_invctl(sandbox, "verify", job.inputs[0], job.output)[1]
        add("seconds for invctl verify to accept the result", seconds)


def run(session: Session, rows: list[str]) -> None:
    table = Findings("Past 32-bit element counts")
    for n in session.orders(46400):
        invert(session, table, n)
        session.discard_inputs()
