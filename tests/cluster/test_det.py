"""`det`: an answer without an output file."""

import json
from typing import Any

import numpy as np
import pytest
import scipy.linalg

from harness import Cluster, Sandbox, random_matrix


def det(cluster: Cluster, a: Any, *options: Any) -> tuple[dict[str, Any], str]:
    process = cluster.invctl("submit", "det", cluster.save("a.npy", a), "--json", *options)
    return json.loads(process.stdout), process.stderr


def growing_matrix(n: int) -> np.ndarray:
    a = np.eye(n) - np.tril(np.ones((n, n)), -1)
    a[:, -1] = 1
    return a / 3


@pytest.mark.parametrize(
    ("a", "method"),
    [
        (random_matrix(150), "lu"),
        (random_matrix(150)[::-1] * 1e200, "lu"),
        (np.minimum.outer(np.arange(1.0, 91), np.arange(1.0, 91)) * 3, "cholesky"),
        (random_matrix(40) + random_matrix(40).T, "lu"),
        (growing_matrix(70), "lu"),
        (np.array([[0, 1, 1], [1, 2e-18, 1e-18], [1, 1e-18, 3e-18]]), "lu"),
    ],
)
def test_it_agrees_with_lapack(shared_cluster: Cluster, a: Any, method: str) -> None:
    report, summary = det(shared_cluster, a, "--block-size", 32)
    sign, logarithm = np.linalg.slogdet(a.T)
    assert (report["det_sign"], report["method"], report["result"]) == (sign, method, None)
    assert report["digits"] == report["det_digits"] > 9
    assert abs(report["log_abs_det"] - logarithm) < 10 ** (1 - report["digits"])
    assert "found the determinant of A" in summary


def test_run_prints_the_answer_and_writes_nothing(sandbox: Sandbox) -> None:
    a = sandbox.save("a.npy", np.array([[1.0, 2], [3, 4]]))
    lines = sandbox.invctl("run", "det", a, "--shift", 1).stdout.splitlines()
    answer = {key: float(value) for key, value in map(str.split, lines)}
    rcond = 1 / np.linalg.cond([[2, 2], [3, 5]], 1)
    assert answer == pytest.approx({"det_sign": 1, "log_abs_det": np.log(4), "rcond": rcond})
    assert [path.name for path in sandbox.directory.glob("*.npy")] == [a]


@pytest.mark.parametrize("a", [np.ones((3, 3)), np.zeros((1, 1)), [[1.0, 2], [0, 0]]])
def test_a_zero_pivot_gives_zero(shared_cluster: Cluster, a: Any) -> None:
    report, summary = det(shared_cluster, a)
    assert (report["det_sign"], report["log_abs_det"], report["rcond"]) == (0, None, 0)
    assert "det = 0 to working precision" in summary


@pytest.mark.parametrize(
    "arguments",
    [
        (random_matrix(30, 29) @ random_matrix(29, 30),),
        (scipy.linalg.pascal(25).astype(float),),
        ([[0.9999, 0.0001], [0.0002, 0.9998]], "--scale", -1, "--shift", 1),
    ],
)
def test_a_singular_matrix_gets_no_sign(shared_cluster: Cluster, arguments: Any) -> None:
    report, summary = det(shared_cluster, *arguments)
    assert not report["det_sign"]
    assert (report["log_abs_det"], report["digits"]) == (None, 0)
    assert "singular to working precision" in summary


@pytest.mark.parametrize(
    ("arguments", "limit"),
    [
        ((random_matrix(9).astype(np.float32),), "input"),
        ((scipy.linalg.hilbert(8),), "conditioning"),
        (([[1 - 3e-12, 1e-12], [2e-12, 1 - 5e-12]], "--scale", -1, "--shift", 1), "shift"),
        ((1e300 * np.eye(50),), "float64"),
    ],
)
def test_the_limit_is_named(shared_cluster: Cluster, arguments: Any, limit: str) -> None:
    assert det(shared_cluster, *arguments)[0]["digits_limit"] == limit


def test_a_detached_answer_outlasts_the_coordinator(cluster: Cluster) -> None:
    cluster.start_worker()
    a = cluster.save("a.npy", -np.eye(3))
    job = cluster.invctl("submit", "det", a, "--detach").stdout.strip()
    answer = cluster.invctl("wait", job).stdout
    assert answer.startswith("det_sign -1\nlog_abs_det 0.0\n")
    cluster.restart_coordinator()
    assert cluster.invctl("wait", job).stdout == answer
    assert f"invctl wait {job}" in cluster.invctl("fetch", job, "-o", "x.npy", code=2).stderr
    cluster.invctl("forget", job)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(
    "a",
    [
        np.eye(56) - np.triu(np.ones((56, 56)), 1),
        np.eye(400) + 10 * np.eye(400, k=-1),
        np.triu(random_matrix(130)),
    ],
)
def test_triangle_has_its_determinant_whatever_its_condition(shared_cluster, a, order) -> None:
    report, _ = det(shared_cluster, np.asarray(a, order=order))
    factored = shared_cluster.report("submit", "factor", "a.npy", "-o", "factors")
    for answer in report, factored:
        assert answer["det_sign"] == np.prod(np.sign(np.diag(a))) and answer["det_digits"] > 13
        assert answer["log_abs_det"] == pytest.approx(np.log(abs(np.diag(a))).sum(), abs=1e-12)


def test_one_entry_outside_the_triangle_counts(shared_cluster: Cluster) -> None:
    a = np.triu(random_matrix(130)) / 100 + np.eye(130)
    a[-1, -2] = 50
    assert det(shared_cluster, a)[0]["log_abs_det"] == pytest.approx(np.linalg.slogdet(a)[1])


@pytest.mark.parametrize("n", range(305, 325, 2))
def test_inverse_at_the_edge_of_overflow_does_not_blame_the_machines(shared_cluster, n) -> None:
    a = np.eye(n) + 10 * np.eye(n, k=-1)
    assert det(shared_cluster, a)[0]["log_abs_det"] == 0
    for job in ("solve", "a.npy", shared_cluster.save("b.npy", np.ones(n))), ("invert", "a.npy"):
        assert "singular" in shared_cluster.refusal("submit", *job, "-o", "x.npy", code=3)


def test_status_shows_the_answer(shared_cluster: Cluster) -> None:
    job = det(shared_cluster, np.array([[2.0, 1], [1, -3]]))[0]["job"]
    text = shared_cluster.invctl("status", job).stdout
    assert "det = -exp(1.945910149)" in text and "result \n" not in text
