"""What people and monitors see while jobs run."""

import json
import re
import signal

from harness import inverse_residual, random_matrix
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
