"""The faults. Each is a context: entering it does the harm, and leaving it ends what can end."""

import random
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import Process
from namespaces import NetworkCluster, address_of, on_host

HOSTS = 5


class Victim(NetworkCluster):
    """A cluster that keeps a journal of what is done to it."""

    def __init__(self, directory: Path, chance: random.Random) -> None:
        super().__init__(directory)
        self.chance = chance
        self.start = time.monotonic()
        self.leaving: set[Process] = set()
        self.tables = 0
        # A matrix takes up to 8 MB, so these budgets make the workers spill.
        self.memory = chance.choice(([], [], [], ["--memory", "4M"], ["--memory", "8M"]))

    def note(self, text: str) -> None:
        with open(self / "journal.txt", "a") as journal:
            clock = time.strftime("%T", time.gmtime())
            print(f"{clock} +{time.monotonic() - self.start:.3f} {text}", file=journal)

    def members(self) -> list[Process]:
        workers = self.workers.values()
        return [worker for worker in workers if not worker.seen_exit and worker not in self.leaving]

    def join(self, name: str | None = None) -> Process:
        """Most workers get a host of their own; some share one, or the coordinator's."""
        taken = {worker.host for worker in self.members()}
        free = [host for host in range(1, HOSTS + 1) if host not in taken]
        shared = not free or self.chance.random() < 0.2
        host = self.chance.choice(range(HOSTS + 1) if shared else free)
        worker = self.start_worker_on(host, *self.memory, name=name)
        self.note(f"{worker.name} starts on host {host}, logging to {worker.log_path.name}")
        return worker

    def pick(self, action: str) -> Process:
        worker = self.chance.choice(self.members() or [self.join()])
        self.note(f"{action} {worker.name}")
        return worker

    def strike(self, process: Process) -> None:
        assert process.alive or process.seen_exit, f"{process.log_path.name} died by itself"
        process.kill()


@contextmanager
def kill(cluster: Victim) -> Iterator[None]:
    cluster.strike(cluster.pick("kill"))
    yield


@contextmanager
def restart(cluster: Victim) -> Iterator[None]:
    worker = cluster.pick("kill, to restart,")
    cluster.strike(worker)
    yield
    cluster.join(worker.name)


@contextmanager
def kill_all(cluster: Victim) -> Iterator[None]:
    for worker in cluster.members():
        cluster.strike(worker)
    yield
    cluster.join()


@contextmanager
def frozen(process: Process) -> Iterator[None]:
    process.stop()
    yield
    process.resume()


@contextmanager
def restart_coordinator(cluster: Victim) -> Iterator[None]:
    cluster.strike(cluster.coordinator)
    yield
    if not cluster.coordinator.alive:
        cluster.start_coordinator()


@contextmanager
def blackout(cluster: Victim) -> Iterator[None]:
    with kill_all(cluster), restart_coordinator(cluster):
        yield


@contextmanager
def join(cluster: Victim) -> Iterator[None]:
    cluster.join()
    yield


@contextmanager
def drain(cluster: Victim) -> Iterator[None]:
    by_signal = cluster.chance.random() < 0.5
    worker = cluster.pick("terminate" if by_signal else "drain")
    cluster.leaving.add(worker)
    # A worker that has logged nothing may not have its signal handler yet.
    if by_signal and worker.log:
        worker.send(signal.SIGTERM)
    else:
        cluster.spawn("invctl", "drain", worker.name)
    yield


@contextmanager
def dropping(cluster: Victim, host: int, packets: str) -> Iterator[None]:
    """Drops those of the packets that reach `host` over its link."""

    def nft(script: str) -> None:
        subprocess.run([*on_host(host), "nft", "-f", "-"], input=script, text=True, check=True)

    cluster.tables += 1
    table = f"table ip fault{cluster.tables}"
    cluster.note(f"host {host} drops: {packets or 'everything'}")
    rule = f"type filter hook input priority 0; iifname eth0 {packets} drop;"
    nft(f"{table} {{ chain input {{ {rule} }}; }}")
    try:
        yield
    finally:
        nft(f"delete {table}")


def two_hosts(cluster: Victim) -> tuple[int, int]:
    first = cluster.pick("cut off").host
    others = [worker.host for worker in cluster.members() if worker.host != first]
    return first, cluster.chance.choice(others or [0])


def from_host(host: int) -> str:
    return f"ip saddr {address_of(host)}"


@contextmanager
def partition(cluster: Victim) -> Iterator[None]:
    first, second = two_hosts(cluster)
    with dropping(cluster, first, from_host(second)), dropping(cluster, second, from_host(first)):
        yield


def one_way(cluster: Victim, packets: str = ""):
    first, second = two_hosts(cluster)
    return dropping(cluster, first, f"{from_host(second)} {packets}")


FAULTS = {
    "kill": kill,
    "restart": restart,
    "kill-all": kill_all,
    "stop": lambda cluster: frozen(cluster.pick("stop")),
    "stop-coordinator": lambda cluster: frozen(cluster.coordinator),
    "restart-coordinator": restart_coordinator,
    "blackout": blackout,
    "join": join,
    "drain": drain,
    "isolate": lambda cluster: dropping(cluster, cluster.pick("isolate").host, ""),
    "lose-coordinator": lambda cluster: dropping(cluster, cluster.pick("cut").host, from_host(0)),
    "partition": partition,
    "one-way": one_way,
    "firewall": lambda cluster: one_way(cluster, "tcp flags & (syn | ack) == syn"),
}
# Only a job that was acknowledged is promised to outlive its coordinator.
NEED_DETACHED_JOB = ("restart-coordinator", "blackout")
