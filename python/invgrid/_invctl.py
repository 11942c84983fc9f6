"""Runs invctl and turns its exit codes into exceptions."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from numpy.linalg import LinAlgError


class InvgridError(RuntimeError):
    """The job or the system failed, or the coordinator did not answer."""


class AccuracyError(LinAlgError):
    """The result failed its accuracy check."""


@dataclass(frozen=True)
class Local:
    """A private cluster on this machine. Threads and memory (like "8G") are totals."""

    workers: int | None = None
    threads: int | None = None
    memory: str | None = None


@dataclass(frozen=True)
class Cluster:
    """A running cluster. The defaults are those of invctl."""

    coordinator: str | None = None
    key_file: str | os.PathLike[str] | None = None


_EXCEPTIONS: dict[int, type[Exception]] = {2: ValueError, 3: LinAlgError, 4: AccuracyError}


def _program() -> str:
    program = shutil.which("invctl", path=os.environ.get("INVGRID_BIN") or None)
    if program is None:
        raise InvgridError("invctl not found: put it on PATH, or set INVGRID_BIN to its directory")
    return program


def _flags(options: Mapping[str, object]) -> list[str]:
    flags = []
    for name, given in options.items():
        # np.True_ is not True, and a float32 prints as a float64 of another value.
        value = given.item() if isinstance(given, np.generic) else given
        if value is None or value is False:
            continue
        flags.append("--" + name.replace("_", "-"))
        if value is not True:
            flags.append(str(value))
    return flags


def run_job(
    operation: str,
    inputs: Sequence[Path],
    options: Mapping[str, object],
    on: Local | Cluster | None,
) -> None:
    if on is None:
        on = Cluster() if os.environ.get("INVGRID_COORDINATOR") else Local()
    verb = "run" if isinstance(on, Local) else "submit"
    command = [_program(), verb, operation, *map(str, inputs), *_flags({**options, **asdict(on)})]
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, errors="replace"
    ) as process:
        try:
            message = process.communicate()[1].strip()
        except BaseException:
            # Not subprocess.run, whose SIGKILL would give invctl no chance to clean up.
            process.terminate()
            process.wait()
            raise
    if process.returncode != 0:
        exception = _EXCEPTIONS.get(process.returncode, InvgridError)
        raise exception(message or f"invctl ended with status {process.returncode}")
