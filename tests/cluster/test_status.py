"""What people and monitors see while jobs run."""

import json
import os
import re
import signal

import pytest

from harness import inverse_residual, random_matrix, wait_until
from terminal import Terminal

A = random_matrix(60)
AWKWARD = 'a"b\\c\x1b[2J\n</script>'
SAMPLE = re.compile(r'(invgrid_\w+)(?:\{((?:\w+="(?:[^"\\]|\\["\\n])*",?)+)\})? (\S+)')


def test_status_shows_jobs_workers_and_events(cluster):
    job = cluster.detach("invert", cluster.save("a.npy", A), "--name", AWKWARD)
    text = cluster.invctl("status").stdout
    assert "no workers" in text
    assert "waiting for a worker" in text
    assert "\x1b" not in text + cluster.invctl("status", job).stdout
    cluster.add_workers(1)
    cluster.invctl("wait", job)
    text = cluster.invctl("status").stdout
    assert "not fetched yet" in text
    assert re.search(rf"^w1 +ready .*{cluster.status()['workers'][0]['blas_kernel']}$", text, re.M)
    assert cluster.events()[-1] in text
    assert "inverted A" in cluster.invctl("status", job).stdout


def test_metrics_are_well_formed_whatever_the_names(cluster):
    cluster.add_workers(1)[0].stop()
    cluster.detach("invert", cluster.save("a.npy", A), "--name", AWKWARD)
    declared, samples = set(), {}
    for line in cluster.invctl("status", "--format", "prometheus").stdout.splitlines():
        if line.startswith("# TYPE"):
            declared.add(line.split()[2])
        elif not line.startswith("# HELP"):
            name, labels, value = SAMPLE.fullmatch(line).groups()
            assert name in declared
            assert (name, labels) not in samples
            samples[name, labels] = float(value)
    assert samples["invgrid_workers", None] == 1
    assert samples["invgrid_worker_threads", 'worker="w1"'] == 1
    assert samples["invgrid_jobs", 'state="done"'] == 0
    (labels,) = (labels for name, labels in samples if name == "invgrid_job_progress_ratio")
    assert r'name="a\"b\\c' in labels


@pytest.mark.parametrize("letter", ["\u00e9", "\u8868", "\U0001f33e"])
def test_a_long_name_is_cut_at_a_letter(cluster, letter):
    name = letter * 128
    cluster.environment["USER"] = name
    job = cluster.detach("invert", cluster.save("a.npy", A), "--name", name)
    cluster.restart_coordinator()
    report, width = cluster.status(job), len(letter.encode())
    assert (report["name"], report["user"]) == (name[: 255 // width], name[: 63 // width])
    for arguments in [(), (job,), ("--format", "prometheus")]:
        text = cluster.invctl("status", *arguments, text=False).stdout.decode()
        assert letter * 4 in text
        assert "?" not in text


@pytest.mark.parametrize("prefix", [b"caf", b"\xe0" * 40], ids=["short", "cut"])
def test_workers_whose_names_are_not_utf_8_stay_distinct(cluster, prefix):
    names = [os.fsdecode(prefix + last) for last in (b"\xe8", b"\xe9")]
    for name in names:
        cluster.start_worker(name=name)
    wait_until(lambda: len(cluster.worker_names()) == 2, "two names")
    metrics = cluster.invctl("status", "--format", "prometheus", text=False).stdout.decode()
    series = [line.rsplit(" ", 1)[0] for line in metrics.splitlines() if line[0] != "#"]
    assert len(set(series)) == len(series)
    assert sum(name.startswith("invgrid_worker_threads{") for name in series) == 2
    if prefix == b"caf":
        assert cluster.worker_names() == {r"caf\xe8", r"caf\xe9"}
        cluster.invctl("drain", names[1])
        wait_until(lambda: cluster.worker_names() == {r"caf\xe8"}, "the drained worker to leave")


@pytest.mark.parametrize("control", [b"\x9b", b"\xc2\x9b", b"\x1b["])
def test_control_bytes_in_names_never_reach_the_terminal(cluster, control):
    name = os.fsdecode(b"eve" + control + b"2J")
    owner = {**cluster.environment, "USER": name}
    submit = ("submit", "invert", cluster.save("a.npy", A), "--detach", "--name", name)
    job = cluster.invctl(*submit, env=owner).stdout.strip()
    shown = [cluster.invctl("cancel", job, text=False, code=2).stderr]
    cluster.start_worker(name=name)
    cluster.invctl("wait", job, text=False)
    for arguments in [(), (job,), ("--json",), ("--format", "prometheus")]:
        shown.append(cluster.invctl("status", *arguments, text=False).stdout)
    shown += [process.log_path.read_bytes() for process in cluster.processes]
    for text in shown:
        assert b"eve" in text
        assert control not in text
    cluster.invctl("fetch", job, "-o", "x.npy", env=owner, text=False)
    cluster.invctl("forget", job, env=owner)


def test_watching_a_job_ends_with_it(cluster):
    job = cluster.detach("invert", cluster.save("a.npy", A))
    watcher = cluster.spawn("invctl", "status", job, "--watch", "--json")
    assert json.loads(watcher.read_line())["progress"] == 0
    cluster.add_workers(1)
    assert watcher.wait() == 0
    assert json.loads(watcher.stdout.splitlines()[-1])["state"] == "done"


def test_watch_fits_a_small_terminal_and_keeps_the_running_job(cluster):
    for _ in range(8):
        cluster.invctl("cancel", cluster.detach("invert", cluster.save("a.npy", A)))
    cluster.detach("invert", "a.npy", "--name", "current")
    with Terminal(cluster, "status", "--watch", rows=16, columns=70) as terminal:
        screen = terminal.expect("\x1b[J").split("\x1b[J")[0].removeprefix("\x1b[H")
    lines = screen.split("\x1b[K\r\n")
    assert len(lines) <= 16
    assert max(map(len, lines)) < 70
    assert "current" in screen


def test_watch_shows_traffic_and_blas_at_80_columns(cluster):
    cluster.add_workers(1)
    kernel = json.loads(cluster.invctl("status", "--json").stdout)["workers"][0]["blas_kernel"]
    with Terminal(cluster, "status", "--watch", columns=80) as terminal:
        screen = terminal.expect("\x1b[J")
    assert "OUT  BLAS" in screen
    assert f"/s  {kernel}\x1b[K" in screen


def test_a_timeline_goes_to_a_page_or_stdout_and_never_over_a_matrix(cluster):
    job = cluster.detach("invert", cluster.save("a.npy", A))
    assert ".html" in cluster.refusal("timeline", job, "-o", "a.npy")
    assert (cluster.load("a.npy") == A).all()
    assert "<script" in cluster.invctl("timeline", job, "-o", "-").stdout


def test_interrupt_leaves_the_job_running_and_says_how_to_go_on(cluster):
    with Terminal(cluster, "submit", "invert", cluster.save("a.npy", A), "-o", "x.npy") as terminal:
        terminal.expect("]   0%  waiting for a worker")
        terminal.process.send_signal(signal.SIGINT)
        assert "invctl fetch 1 -o" in terminal.expect("invctl cancel 1")
        assert terminal.process.wait() == 130
    assert not (cluster / "x.npy").exists()
    cluster.add_workers(1)
    assert inverse_residual(A, cluster.fetch("1")) < 1
