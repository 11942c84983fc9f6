"""Whatever happens as an output is written, it is old or new, and the exit code says which."""

import contextlib
import errno
import json
import os
import re
import resource
import shutil
import signal
import subprocess
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from harness import BIN, TIMEOUT, inverse_residual, product_residual, random_matrix, wait_until
from trap import calls, stopped_at, trapped

A = random_matrix(40)
OLD = b"the old file"
FACTORS = ["f/L.npy", "f/U.npy", "f/p.npy"]
RUN = ("run", "invert", "a.npy", "-o", "x.npy")
FACTOR = ("run", "factor", "a.npy", "-o", "f")
CONVERT = ("convert", "a.npy", "-o", "x.npy")
# JOB stands for a finished job.
WRITERS = {
    "run": (RUN, ["x.npy"]),
    "text": (("run", "invert", "a.npy", "-o", "x.csv.gz"), ["x.csv.gz"]),
    "submit": (("submit", *RUN[1:]), ["x.npy"]),
    "fetch": (("fetch", "JOB", "-o", "x.npy"), ["x.npy"]),
    "convert": (CONVERT, ["x.npy"]),
    "generate": (("generate", "--size", 9, "-o", "x.npy"), ["x.npy"]),
    "timeline": (("timeline", "JOB", "-o", "x.html"), ["x.html"]),
    "page": ((*RUN, "--timeline", "x.html"), ["x.npy", "x.html"]),
    "factor": (FACTOR, FACTORS),
}
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can set this up")


@pytest.fixture
def box(shared_cluster):
    shared_cluster.save("a.npy", A)
    return shared_cluster


def finished_job(box):
    job = box.detach("invert", "a.npy")
    box.invctl("wait", job)
    return job


def writer(box, name):
    arguments, files = WRITERS[name]
    return [finished_job(box) if word == "JOB" else word for word in arguments], files


def make_old(box, files):
    for name in files:
        (box / name).parent.mkdir(exist_ok=True)
        (box / name).write_bytes(OLD)


def ages(box, files):
    def age(path):
        return "none" if not path.exists() else "old" if path.read_bytes() == OLD else "new"

    return {age(box / name) for name in files}


def hidden(box):
    """Unlike rglob, os.walk allows for a directory that is removed meanwhile."""
    walk = os.walk(box.directory)
    paths = [box / root / name for root, folders, files in walk for name in folders + files]
    return [path for path in paths if path.name.startswith(".invgrid-")]


def flush_of(path):
    return ("fsync", str(path.stat().st_ino))


def steps(box):
    return [call for call in calls(box) if call[0] != "write-back"]


def set_up_or_skip(*command):
    """For what only some machines allow."""
    if not shutil.which(command[0]) or subprocess.run(command, check=False).returncode != 0:
        pytest.skip(f"{command[0]} does not work here")


@contextlib.contextmanager
def mounted(source, target, options):
    set_up_or_skip("mount", "-o", options, source, target)
    try:
        yield target
    finally:
        subprocess.run(["umount", target], check=True)


@pytest.mark.parametrize("name", WRITERS)
def test_file_is_flushed_before_its_rename_and_the_directory_after(box, name):
    arguments, files = writer(box, name)
    make_old(box, files)
    box.invctl(*arguments, env=trapped(box))
    made = calls(box)
    for file in files:
        rename = made.index(("rename", file))
        assert flush_of(box / file) in made[:rename]
        assert flush_of((box / file).parent) in made[rename:]


def test_new_directory_is_flushed_whole_and_appears_by_one_rename(box):
    box.invctl(*FACTOR, env=trapped(box))
    made = calls(box)
    assert [call for call in made if call[0] == "rename"] == [("rename", "f")]
    rename = made.index(("rename", "f"))
    assert {flush_of(box / name) for name in ["f", *FACTORS]} <= set(made[:rename])
    assert flush_of(box.directory) in made[rename:]


def with_stdout(box, stdout, *arguments, **options):
    return subprocess.run(
        [BIN / "invctl", *map(str, arguments)],
        **{"env": box.environment, "stderr": subprocess.PIPE, **options},
        cwd=box.directory,
        stdout=stdout,
        text=True,
        timeout=TIMEOUT,
        check=False,
    )


def test_file_behind_stdout_is_flushed(box):
    with open(box / "x.npy", "wb") as file:
        arguments = (*RUN[:-1], "-", "--output-format", "npy")
        assert with_stdout(box, file, *arguments, env=trapped(box)).returncode == 0
    assert flush_of(box / "x.npy") in calls(box)
    assert inverse_residual(A, box.load("x.npy")) < 1


def test_no_sync_flushes_nothing(box):
    box.invctl(*RUN, "--no-sync", env=trapped(box))
    assert not {"fsync", "sync_file_range", "write-back"} & {call for call, _ in calls(box)}
    assert inverse_residual(A, box.load("x.npy")) < 1


def test_write_back_is_under_way_before_the_job_ends(cluster):
    cluster.save("a.npy", A)
    client = cluster.spawn("invctl", "submit", *RUN[1:], env=trapped(cluster))
    wait_until(lambda: ("write-back", "-") in calls(cluster), "the write-back")
    cluster.add_workers(1)
    assert client.wait() == 0


def test_result_counts_as_fetched_only_once_its_name_is_on_disk(box):
    job = finished_job(box)
    fetch = ("fetch", job, "-o", "x.npy")
    result = box.invctl(*fetch, env=trapped(box, "fsync", 1, fails=errno.EIO))
    assert "warning: a power cut" in result.stderr
    with stopped_at(box, "fsync", 1, *fetch) as client:
        assert steps(box)[-1] == flush_of(box.directory)
        assert box.status(job)["result"] == "stored"
    assert client.wait() == 0
    assert box.status(job)["result"] == "fetched"


@needs_root
def test_power_cut_after_exit_leaves_the_new_files(box):
    """A copy of a mounted disk's image holds just what has reached the disk."""
    image, disk = box / "disk.img", box / "disk"
    disk.mkdir()
    set_up_or_skip("mkfs.ext4", "-q", image, "16M")
    commands = {
        "x.npy": ("run", "invert", "a.npy"),
        "y.csv": ("submit", "invert", "a.npy"),
        "f": ("run", "factor", "a.npy"),
    }

    def contents(name):
        paths = sorted((disk / name).iterdir()) if (disk / name).is_dir() else [disk / name]
        return [path.read_bytes() for path in paths]

    with mounted(image, disk, "loop,commit=600"):
        make_old(box, ["disk/x.npy", "disk/y.csv"])
        subprocess.run(["sync", "--file-system", disk], check=True)
        written = {}
        for name, command in commands.items():
            box.invctl(*command, "-o", disk / name)
            shutil.copy(image, box / f"{name}.img")
            written[name] = contents(name)
    for name in commands:
        with mounted(box / f"{name}.img", disk, "loop"):
            assert contents(name) == written[name]


def test_second_round_keeps_the_room_of_the_output(sandbox):
    """Cholesky gives way to LU, and neither writes a result that would fill a hole again."""
    singular = np.ones((300, 300))
    sandbox.save("a.npy", singular)

    def is_temp_output(status):
        return status.st_nlink == 0 and status.st_size >= singular.nbytes

    with stopped_at(sandbox, "fork", 0, *RUN, "--json") as client:
        links = Path(f"/proc/{client.pid}/fd").iterdir()
        [temp] = [link for link in links if is_temp_output(link.stat())]
        file = open(temp, "rb")
    with file:
        assert client.wait() == 3 and json.loads(client.stdout)["rounds"] > 1
        assert os.fstat(file.fileno()).st_blocks * 512 >= singular.nbytes


@pytest.mark.parametrize("name", ["run", "submit", "convert", "generate", "timeline", "page"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_signal_stops_a_command_only_before_the_output_gets_its_name(box, name, number):
    arguments, files = writer(box, name)
    make_old(box, files)
    early = "fsync" if name == "timeline" else "sync_file_range"
    code = 130 if number == signal.SIGINT else -number
    box.invctl(*arguments, env=trapped(box, early, sends=number), code=code)
    assert ages(box, files) == {"old"}
    box.invctl(*arguments, env=trapped(box, "linkat", sends=number))
    assert ages(box, files) == {"new"} and not hidden(box)


@pytest.mark.parametrize("named", [False, True], ids=["nameless", "named"])
@pytest.mark.parametrize("name, old", [("convert", True), ("factor", True), ("factor", False)])
def test_kill_at_any_step_leaves_all_old_or_all_new(box, name, old, named):
    arguments, files = writer(box, name)

    def attempt(*trap, code, **action):
        shutil.rmtree(box / "f", ignore_errors=True)
        make_old(box, files if old else [])
        box.invctl(*arguments, env=trapped(box, *trap, named=named, **action), code=code)

    attempt(code=0)
    outcomes, made = [], [call for call, _ in steps(box)]
    for index in range(made.index("fsync" if named else "sync_file_range"), len(made)):
        attempt("any", index, sends=signal.SIGKILL, code=-signal.SIGKILL)
        wait_until(lambda: not hidden(box), "the cleanup process")
        outcomes.append(ages(box, files))
    before, first_new = {"old" if old else "none"}, outcomes.index({"new"})
    assert first_new > 0
    assert outcomes == [before] * first_new + [{"new"}] * (len(outcomes) - first_new)


def test_old_and_new_factors_never_stand_together(box):
    make_old(box, FACTORS)
    with stopped_at(box, "rename", 4, *FACTOR) as client:
        assert ages(box, FACTORS) == {"new", "none"}
    assert client.wait() == 0


@pytest.mark.parametrize("call", ["sync_file_range", "fsync"])
def test_output_that_cannot_be_flushed_replaces_nothing(box, call):
    make_old(box, ["x.npy"])
    result = box.invctl(*RUN, env=trapped(box, call, fails=errno.EIO), code=1)
    assert "cannot flush" in result.stderr
    assert ages(box, ["x.npy"]) == {"old"} and not hidden(box)


def kept_files(box, log):
    return [box / path for path in re.search("kept (?:as|in) (.*)", log)[1].split(", ")]


@pytest.mark.parametrize("named", [False, True], ids=["nameless", "named"])
def test_finished_file_is_kept_if_the_rename_fails(box, named):
    make_old(box, ["x.npy"])
    environment = trapped(box, "rename", int(named), fails=errno.EBUSY, named=named)
    [kept] = kept_files(box, box.invctl(*RUN, env=environment, code=1).stderr)
    assert inverse_residual(A, np.load(kept)) < 1
    assert ages(box, ["x.npy"]) == {"old"}


@pytest.mark.parametrize("index", range(6))
def test_all_old_factors_return_if_one_rename_fails(box, index):
    make_old(box, FACTORS)
    result = box.invctl(*FACTOR, env=trapped(box, "rename", index, fails=errno.EPERM), code=1)
    lower, upper, rows = map(np.load, kept_files(box, result.stderr))
    assert np.allclose(lower @ upper, A[rows])
    assert ages(box, FACTORS) == {"old"} and len(hidden(box)) == 3


def test_finished_file_is_kept_if_its_directory_goes(sandbox):
    (sandbox / "d").mkdir()
    job = ("run", "invert", sandbox.save("a.npy", A), "-o", "d/x.npy")
    with stopped_at(sandbox, "fork", 0, *job) as client:
        (sandbox / "d").rmdir()
    assert client.wait() == 1
    assert inverse_residual(A, np.load(*kept_files(sandbox, client.log))) < 1


def test_factors_join_a_directory_that_was_made_in_the_meantime(box):
    with stopped_at(box, "fork", 0, *FACTOR) as client:
        make_old(box, ["f/notes.txt", "f/U.npy"])
    assert client.wait() == 0
    assert ages(box, FACTORS) == {"new"} and ages(box, ["f/notes.txt"]) == {"old"}
    assert not hidden(box)


@needs_root
def test_mount_point_is_refused_first(box):
    make_old(box, ["x.npy", "other"])
    with mounted(box / "other", box / "x.npy", "bind"):
        assert "mount point" in box.refusal(*RUN)


@needs_root
@pytest.mark.parametrize("flag", ["i", "a"], ids=["immutable", "append-only"])
@pytest.mark.parametrize("path", ["f", "f/U.npy"])
def test_fixed_file_or_directory_is_refused_first(box, path, flag):
    make_old(box, FACTORS)
    set_up_or_skip("chattr", f"+{flag}", box / path)
    try:
        assert "choose another output" in box.refusal(*FACTOR)
    finally:
        subprocess.run(["chattr", f"-{flag}", box / path], check=True)


@needs_root
def test_other_users_file_in_a_sticky_directory_is_refused_first(box):
    make_old(box, ["x.npy"])
    (box / "x.npy").chmod(0o666)
    box.directory.chmod(0o1777)
    shutil.copy(BIN / "invctl", box / "invctl")

    def generate(name):
        arguments = ("generate", "--size", 3, "-o", name)
        return box.invctl(*arguments, executable="./invctl", user=65534, code=None)

    assert generate("own.npy").returncode == generate("own.npy").returncode == 0
    result = generate("x.npy")
    assert result.returncode == 2 and "another user's" in result.stderr


@pytest.fixture(params=["full", "broken pipe", "closed"])
def with_bad_stdout(request, box):
    reader, pipe = os.pipe()
    os.close(reader)
    with open("/dev/full", "wb") as full:
        close = partial(os.close, 1) if request.param == "closed" else None
        stdout = full if request.param == "full" else pipe
        yield partial(with_stdout, box, stdout, preexec_fn=close)
    os.close(pipe)


@pytest.mark.parametrize("name", ["run", "submit", "fetch", "factor"])
def test_report_that_cannot_be_printed_changes_no_file(box, with_bad_stdout, name):
    arguments, files = writer(box, name)
    make_old(box, files)
    result = with_bad_stdout(*arguments, "--json")
    assert result.returncode == 1 and "cannot write to stdout" in result.stderr
    assert ages(box, files) == {"old"} and not hidden(box)


@pytest.mark.parametrize("options", [(), ("--json",)], ids=["id", "report"])
def test_detached_job_whose_id_cannot_be_printed_is_withdrawn(box, with_bad_stdout, options):
    jobs = box.status()["job_counts"]
    result = with_bad_stdout("submit", "invert", "a.npy", "--detach", *options)
    assert result.returncode == 1 and "withdrawn" in result.stderr
    assert box.status()["job_counts"] == jobs


def test_report_is_whole_only_once_the_file_is_in_place(box):
    with stopped_at(box, "rename", 0, *RUN, "--json") as client:
        head = os.read(client.popen.stdout.fileno(), 1 << 16).decode()
        with pytest.raises(json.JSONDecodeError):
            json.loads(head)
    assert client.wait() == 0
    assert json.loads(head + client.stdout)["state"] == "done"


def test_closed_streams_do_not_end_up_in_the_output(box):
    box.invctl(*RUN, preexec_fn=partial(os.closerange, 0, 3))
    assert inverse_residual(A, box.load("x.npy")) < 1


def test_job_that_spills_more_than_the_file_size_limit_is_done(sandbox):
    a, b = random_matrix(1200), random_matrix(1200, 1)
    job = ("run", "solve", sandbox.save("a.npy", a), sandbox.save("b.npy", b), "-o", "x.npy")
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (2 << 20, 2 << 20))
    sandbox.invctl(*job, "--memory", "6M", "--threads", 1, preexec_fn=limit)
    assert product_residual(a, sandbox.load("x.npy"), b) < 1


@pytest.mark.parametrize("name", ["run", "text", "submit", "convert", "page", "factor"])
def test_file_size_limit_gives_a_message_or_the_output(box, name):
    arguments, files = writer(box, name)
    make_old(box, files)

    def limited(size):
        limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (size, size))
        return box.invctl(*arguments, preexec_fn=limit, code=None)

    for size in (0, A.nbytes):
        result = limited(size)
        assert result.returncode == 1 and re.search("ulimit -f|File too large", result.stderr)
        assert ages(box, files) == {"old"}
    assert limited(1 << 20).returncode == 0
    assert ages(box, files) == {"new"}
