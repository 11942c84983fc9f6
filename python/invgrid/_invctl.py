"""Runs invctl and reads what it says."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from ._errors import InvgridError, Report, exception_for, translate

_SWITCHES = {"allow_ill_conditioned", "diagonal", "force", "no_sync", "transpose_a", "transpose_b"}


@dataclass(frozen=True)
class Local:
    """A private cluster on this machine. Threads and memory (like "8G") are totals."""

    workers: int | None = None
    threads: int | None = None
    memory: str | None = None
    scratch_dir: str | os.PathLike[str] | None = None


@dataclass(frozen=True)
class Cluster:
    """A running cluster. The defaults are those of invctl."""

    coordinator: str | None = None
    key_file: str | os.PathLike[str] | None = None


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
        flag = "--" + name.replace("_", "-")
        if name in _SWITCHES:
            flags += [flag] if value else []
        elif value is not None and value is not False:
            flags.append(f"{flag}={os.fspath(value) if isinstance(value, os.PathLike) else value}")
    return flags


def _execute(command: list[str]) -> tuple[int, str, list[str]]:
    """The exit code, stdout, and the lines of stderr."""
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe) as process:
        try:
            output, log = process.communicate()
        except BaseException:
            # Not subprocess.run, whose SIGKILL would give invctl no chance to clean up.
            process.terminate()
            process.communicate()
            raise
    return process.returncode, output.decode(), os.fsdecode(log).splitlines()


def _complaint(code: int, log: list[str]) -> str:
    """The lines in which invctl or its daemons say why they stopped. Notes have no such prefix."""
    matches = (re.fullmatch(r"(?:invctl|invgrid-worker|invgrid-coordinator): (.*)", s) for s in log)
    causes = dict.fromkeys(match[1] for match in matches if match)
    if causes:
        return "; ".join(causes)
    ending = f"was killed by signal {-code}" if code < 0 else f"ended with status {code}"
    return ": ".join([f"invctl {ending}", *log[-1:]])


def _report_of_failure(output: str) -> Report:
    """Empty if the job never began, or invctl was killed."""
    try:
        return dict(json.loads(output))
    except json.JSONDecodeError:
        return {}


def run_job(
    operation: str,
    inputs: Sequence[Path],
    options: Mapping[str, object],
    on: Local | Cluster | None,
    files: Mapping[str, str],
) -> Report:
    """`files` says what messages are to call the paths that the caller never saw."""
    if on is None:
        on = Cluster() if os.environ.get("INVGRID_COORDINATOR") else Local()
    if not isinstance(on, (Local, Cluster)):
        raise TypeError(f"on must be an invgrid.Local or an invgrid.Cluster, not {on!r}")
    verb = "run" if isinstance(on, Local) else "submit"
    arguments = {**options, **asdict(on)}
    command = [_program(), verb, operation, *map(str, inputs), "--json", *_flags(arguments)]
    code, output, log = _execute(command)
    if code != 0:
        message = translate(_complaint(code, log), files, arguments)
        raise exception_for(code, message, _report_of_failure(output))
    # What went wrong after the result had its name cannot be in the report, which precedes that.
    for line in log:
        if mishap := re.fullmatch(r"warning: (.*) \(.* itself is written\)", line):
            warnings.warn(mishap[1], RuntimeWarning, stacklevel=4)
    report: Report = json.loads(output)
    return report
