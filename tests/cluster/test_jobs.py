"""A job's life, through submit, wait, fetch, cancel, forget and shutdown."""

import json
import os

import numpy as np
import pytest

from harness import inverse_residual, product_residual, random_matrix, wait_until

A = random_matrix(150)


def waiting_client(cluster, *arguments):
    """Starts a submit, and returns it with its job's id once the input is stored."""
    client = cluster.spawn("invctl", "submit", "invert", cluster.save("a.npy", A), *arguments)
    jobs = wait_until(lambda: [job for job in cluster.status()["jobs"] if job["uploaded"] == 1])
    return client, jobs[0]["job"]


def test_report_has_the_promised_keys(shared_cluster):
    a = shared_cluster.save("a.npy", A)
    report = shared_cluster.report("submit", "invert", a, "-o", "x.npy", "--name", "trade")
    assert inverse_residual(A, shared_cluster.load("x.npy")) < 1
    sign, logarithm = np.linalg.slogdet(A)
    expected = {"name": "trade", "operation": "invert", "method": "lu", "state": "done"}
    expected |= {"rows": 150, "columns": 150, "scale": 1, "shift": 0, "progress": 1}
    expected |= {"waiting_for": None, "error": None, "det_sign": sign}
    assert {key: report[key] for key in expected} == expected
    assert report["log_abs_det"] == pytest.approx(logarithm)
    assert report["rcond"] == pytest.approx(1 / np.linalg.cond(A, 1), rel=1e-9, abs=0)
    assert 0 < report["compute_seconds"] <= report["total_seconds"]
    assert report["tasks"]["done"] == report["tasks"]["total"] > 0
    assert {"job", "user", "submitted_at", "gflops", "residual"} <= set(report)
    assert report["flops_executed"] >= 0.99 * report["flops_planned"] > 0
    keys = {"name", "tasks", "busy_seconds", "bytes_sent", "bytes_received", "blas_kernel"}
    assert keys <= set(report["workers"][0])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("invert a.npy --scale -1 --shift 1", "inverted I - A (150 x 150) by LU"),
        ("invert a.npy --shift 500 --diagonal", "inverted A + 500 I (150 x 150, diagonal only)"),
        ("invert a.npy --dtype float32", "about 7 digits can be trusted"),
        ("solve a.npy a.npy --scale 2 --shift -3 --transpose-a", "solved (2 A^T - 3 I) X = B"),
        ("multiply a.npy a.npy --transpose-b", "% of the work in"),
    ],
)
def test_summary_says_what_was_done(shared_cluster, arguments, words):
    shared_cluster.save("a.npy", A)
    result = shared_cluster.invctl("submit", *arguments.split(), "-o", "x.npy")
    assert words in result.stderr
    assert "GFLOP/s" in result.stderr
    assert result.stdout == ""


def test_force_lets_the_result_replace_its_input(shared_cluster):
    for command in ("submit", "run"):
        shared_cluster.invctl(
            command, "invert", shared_cluster.save("a.npy", A), "-oa.npy", "--force"
        )
        assert inverse_residual(A, shared_cluster.load("a.npy")) < 1


@pytest.mark.parametrize("command", ["submit", "run"])
def test_factor_fills_a_new_or_an_old_directory(shared_cluster, command):
    a = shared_cluster.save("a.npy", A)
    shared_cluster.invctl(command, "factor", a, "-o", "f/")
    shared_cluster.invctl(command, "factor", a, "-o", "f", "--inverse-factors")
    assert sorted(os.listdir(shared_cluster.directory)) == ["a.npy", "f"]
    lower, upper, p, lower_inverse, upper_inverse = (
        shared_cluster.load(f"f/{name}.npy") for name in ("L", "U", "p", "Linv", "Uinv")
    )
    assert product_residual(lower, upper, A[p]) < 1
    assert inverse_residual(lower, lower_inverse) < 1
    assert inverse_residual(upper, upper_inverse) < 1


def test_detached_job_keeps_its_labels_and_is_fetched_in_any_form(shared_cluster):
    (shared_cluster / "a.csv").write_text(",x,y\nr,2,0\ns,0,4\n")
    job = shared_cluster.detach("invert", "a.csv")
    (shared_cluster / "a.csv").unlink()
    assert shared_cluster.report("wait", job)["result"] == "stored"
    shared_cluster.invctl("wait", job, "--timeout", 0)
    assert "--force" in shared_cluster.refusal("forget", job)
    text = shared_cluster.invctl("fetch", job, "-o", "-", "--output-format", "csv").stdout
    assert [line.split(",")[0] for line in text.split()] == ["", "x", "y"]
    shared_cluster.invctl("fetch", job, "-o", "x.npy", "--dtype", "float32")
    assert shared_cluster.load("x.npy").dtype == np.float32
    assert shared_cluster.load("x.npy").tolist() == [[0.5, 0], [0, 0.25]]
    shared_cluster.invctl("forget", job)
    assert job in shared_cluster.refusal("fetch", job, "-o", "x.npy")
    assert int(shared_cluster.detach("invert", "x.npy")) > int(job)


def test_wait_and_fetch_exit_with_the_code_of_the_job(shared_cluster):
    job = shared_cluster.detach("invert", shared_cluster.save("a.npy", np.ones((5, 5))))
    report = shared_cluster.report("wait", job, code=3)
    assert report["state"] == "failed"
    assert report["error"] in shared_cluster.refusal("fetch", job, "-o", "x.npy", code=3)
    assert not (shared_cluster / "x.npy").exists()


def test_several_jobs_at_once_each_get_their_own_answer(shared_cluster):
    matrices = [random_matrix(100 + 37 * seed, seed=seed) for seed in range(6)]
    clients = [
        shared_cluster.spawn(
            *("invctl", "submit", "invert", shared_cluster.save(f"a{i}.npy", a)),
            *("-o", f"x{i}.npy", "--block-size", 32),
        )
        for i, a in enumerate(matrices)
    ]
    for i, a in enumerate(matrices):
        assert clients[i].wait() == 0
        assert inverse_residual(a, shared_cluster.load(f"x{i}.npy")) < 1


def test_small_job_overtakes_a_large_one(cluster):
    cluster.add_workers(1)
    a = cluster.save("large.npy", random_matrix(2500))
    large = cluster.start_held(0.01, "invert", a, "--block-size", 64)
    small = cluster.detach("invert", cluster.save("a.npy", A))
    while cluster.status(small)["state"] != "done":
        cluster.hold_at(large, 0)
    cluster.invctl("cancel", large)
    cluster.release()
    assert inverse_residual(A, cluster.fetch(small)) < 1


def test_timeout_leaves_the_job_waiting(cluster):
    job = cluster.report("submit", "invert", cluster.save("a.npy", A), "--detach")["job"]
    assert "may still be running" in cluster.refusal("wait", job, "--timeout", 0.1, code=5)
    cluster.add_workers(1)
    assert inverse_residual(A, cluster.fetch(job)) < 1


def test_cancel_ends_the_waiting_client_with_code_6(cluster):
    client, job = waiting_client(cluster, "-o", "x.npy", "--json")
    stranger = {**cluster.environment, "USER": "someone-else"}
    assert "--force" in cluster.invctl("cancel", job, env=stranger, code=2).stderr
    cluster.invctl("cancel", job, "--force", env=stranger)
    assert client.wait() == 6
    assert client.stdout == "" or json.loads(client.stdout)["state"] == "cancelled"
    assert not (cluster / "x.npy").exists()
    cluster.refusal("wait", job, code=6)


def test_busy_cluster_shuts_down_only_by_force(cluster):
    (worker,) = cluster.add_workers(1)
    worker.stop()
    cluster.detach("invert", cluster.save("a.npy", A))
    assert "--force" in cluster.refusal("shutdown")
    cluster.invctl("shutdown", "--force")
    worker.resume()
    assert cluster.coordinator.wait() == 0
    assert worker.wait() == 0
    cluster.refusal("status", code=5)


def test_unknown_jobs_and_workers_are_bad_usage(shared_cluster):
    for command in ("status", "wait", "cancel", "forget", "drain"):
        assert "999999" in shared_cluster.refusal(command, 999999)
    assert "999999" in shared_cluster.refusal("timeline", 999999, "-o", "t.html")
    assert not (shared_cluster / "t.html").exists()
