"""Whether --memory is kept, what keeping it costs, and whether the daemons grow."""

import os
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from harness import Process

from .cgroup import memory_limit
from .jobs import Job, inversion, time_job, time_on_cluster, time_watched_job
from .session import MIB, Sample, Session, Skipped
from .table import Findings

BUDGETED = ("unconstrained", "constrained", "no-page-cache")
ROWS = (*BUDGETED, "64-workers", "1000-jobs")
OVERHEAD_MIB = 64
CLIENT_MIB = 128


def budget_mib(n: int) -> int:
    """An eighth of the matrix for each of two workers: 256 MiB at n = 16,384."""
    return max(32, n * n // MIB)


def measure(session: Session, job: Job, n: int, row: str) -> Sample:
    options = () if row == "unconstrained" else ("--memory", f"{budget_mib(n)}M")
    limit = (budget_mib(n) + OVERHEAD_MIB) * MIB
    with ExitStack() as stack:
        denied = row == "no-page-cache"
        prefixes = [stack.enter_context(memory_limit(limit)) if denied else () for _ in range(2)]
        cluster = stack.enter_context(session.cluster(0))
        workers = [cluster.add_workers(1, *options, prefix=prefix)[0] for prefix in prefixes]
        # A child of this process would start with our peak, so GNU time stands between.
        gnu_time = ["time", "--format=%M", "--output=peak"]
        sample = time_watched_job(cluster, job, prefix=gnu_time)
        peaks = {worker.name: worker.peak_memory() / MIB for worker in workers}
        peaks["coordinator"] = cluster.coordinator.peak_memory() / MIB
        peaks["invctl"] = int((cluster / "peak").read_text()) / 1024
        return {**sample, **peaks}


def budgets(session: Session, table: Findings, rows: list[str], n: int) -> None:
    job = inversion(session, n)
    contestants = {row: partial(measure, session, job, n, row) for row in rows}
    unconstrained = None
    for row, sample in session.alternate(contestants):
        if isinstance(sample, Skipped):
            table.row(row, n, f"skipped: {sample}", None, None, None)
            continue
        add = partial(table.add, row if row == "unconstrained" else f"{row}, {budget_mib(n)}M", n)
        add("seconds", sample["process"])
        worker_bound = None if row == "unconstrained" else budget_mib(n) + OVERHEAD_MIB
        for name in ("w1", "w2", "coordinator", "invctl"):
            bound = worker_bound if name.startswith("w") else CLIENT_MIB
            add(f"peak of {name}, MiB", sample[name], bound)
        if row == "unconstrained":
            unconstrained = sample["process"]
            copies = (sample["w1"] + sample["w2"]) * MIB / (8 * n * n)
            add("the workers' peaks together, in matrices", copies, 2)
        elif unconstrained:
            bound = 1.3 if row == "constrained" else None
            add("time over unconstrained", sample["process"] / unconstrained, bound)


def holdings(process: Process) -> tuple[float, int]:
    """Resident MiB and open descriptors."""
    pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / MIB, len(os.listdir(f"/proc/{process.pid}/fd"))


def many_jobs(session: Session, table: Findings) -> None:
    n, warm_up = 100, 100
    job, add = inversion(session, n, "--block-size", "32"), partial(table.add, "1000-jobs", n)
    with session.cluster(2) as cluster:
        daemons = {"coordinator": cluster.coordinator, **cluster.workers}
        marks, seconds = [], 0.0
        for count in (warm_up, 1000 - warm_up):
            seconds += sum(time_job(cluster, job)["process"] for _ in range(count))
            cluster.status()  # by its answer, the last job's connections have closed
            marks.append({name: holdings(daemon) for name, daemon in daemons.items()})
    add("seconds", seconds)
    for name in daemons:
        before, after = (mark[name] for mark in marks)
        add(
            f"{name}: MiB gained after job {warm_up}, from {before[0]:.1f}", after[0] - before[0], 4
        )
        add(f"{name}: descriptors gained, from {before[1]}", after[1] - before[1], 1)


def run(session: Session, rows: list[str]) -> None:
    table = Findings("Memory")
    if budgeted := [row for row in rows if row in BUDGETED]:
        for n in session.orders(16384):
            budgets(session, table, budgeted, n)
    if "64-workers" in rows:
        for n in session.orders(4096):
            job = inversion(session, n, "--block-size", str(max(1, n // 64)))  # a panel each
            table.add("64-workers", n, "seconds", time_on_cluster(session, job, 64)["process"])
    if "1000-jobs" in rows:
        many_jobs(session, table)
