"""Control groups that bound a process's memory, its share of the page cache included."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .session import Skipped

ROOT = Path("/sys/fs/cgroup")


def _parent() -> tuple[Path, str]:
    """Where a group can be made, as near to our own as possible, and its limit's file."""
    groups = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().split())
    if "memory" in groups:
        return ROOT / "memory" / groups["memory"].lstrip("/"), "memory.limit_in_bytes"
    # Version 2 gives controllers only to the children of groups that hold no process themselves.
    own = ROOT / groups[""].lstrip("/")
    return own if own == ROOT else own.parent, "memory.max"


@contextmanager
def memory_limit(size: int) -> Iterator[list[str]]:
    """Yields the prefix that runs a command in a new group. The command must end first."""
    parent, limit = _parent()
    if not os.access(parent, os.W_OK):
        raise Skipped(f"no right to make a cgroup in {parent}")
    group = Path(tempfile.mkdtemp(prefix="invgrid-bench-", dir=parent))
    try:
        (group / limit).write_text(str(size))
        yield ["sh", "-c", 'echo $$ >"$0" && exec "$@"', str(group / "cgroup.procs")]
    finally:
        group.rmdir()
