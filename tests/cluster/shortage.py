"""Ways to leave a program short of threads, descriptors, address space or a sound disk."""

import os
import resource
import socket
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

from harness import Process, Sandbox
from trap import preloading


def limited(kind: int, limit: int) -> Callable[[], None]:
    """A preexec_fn that sets both the soft and the hard limit."""
    return lambda: resource.setrlimit(kind, (limit, limit))


def short_of(sandbox: Sandbox, **settings: object) -> dict[str, str]:
    """An environment with the settings that shortage.c describes, such as threads=1."""
    variables = {f"SHORTAGE_{name.upper()}": str(value) for name, value in settings.items()}
    return {**sandbox.environment, **variables, **preloading("shortage.c")}


def in_memory_cgroup(limit: int) -> list[str]:
    """A prefix under which a program reads that limit. Nothing enforces it."""
    script = "mount -t tmpfs none /sys/fs/cgroup && mkdir /sys/fs/cgroup/memory && echo $0 | tee"
    script += ' /sys/fs/cgroup/memory.max >/sys/fs/cgroup/memory/memory.limit_in_bytes && exec "$@"'
    prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, str(limit)]
    if subprocess.run([*prefix, "true"], capture_output=True, check=False).returncode != 0:
        pytest.skip("no user namespaces")
    return prefix


@contextmanager
def idle_connections(address: str, count: int) -> Iterator[None]:
    """Connections that never send a byte. It does not wait for them to be accepted."""
    host, port = address.rsplit(":", 1)
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    with ExitStack() as connections:
        for _ in range(count):
            connection = connections.enter_context(socket.socket())
            connection.setblocking(False)
            connection.connect_ex((host, int(port)))
        yield


class SmallDisk:
    """A file system at `path`, in a mount namespace that lasts as long as the sandbox.

    A program sees it if it is started through `prefix`. The test reaches it at `outside`.
    """

    def __init__(self, sandbox: Sandbox, path: Path, size: int) -> None:
        script = f'mkdir -p "$0" && mount -t tmpfs -o size={size} none "$0" && echo ready'
        command = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
        command += [f"{script} && exec sleep infinity", str(path)]
        holder = Process(command, sandbox.home / f"{len(sandbox.processes)}-disk.log")
        sandbox.processes.append(holder)
        if holder.read_line() != "ready":
            pytest.skip("no user namespaces")
        self.path = path
        self.prefix = ["nsenter", "--preserve-credentials", "--user", "--mount", f"-t{holder.pid}"]
        self.outside = Path(f"/proc/{holder.pid}/root{path}")


def fill_up(directory: Path, spare: int = 0) -> Path:
    """Takes all but `spare` bytes of a small file system's room. Unlink the result to free it."""
    disk = os.statvfs(directory)
    assert disk.f_blocks * disk.f_frsize <= 1 << 30, f"{directory} is not on a disk of its own"
    descriptor, name = tempfile.mkstemp(prefix="ballast-", dir=directory)
    with open(descriptor, "wb", buffering=0) as ballast:
        with suppress(OSError):
            while True:
                ballast.write(bytes(1 << 20))
        ballast.truncate(max(ballast.tell() - spare, 0))
    return directory / Path(name).name
