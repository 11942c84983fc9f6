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
