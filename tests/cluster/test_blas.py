"""What a worker does about the OpenBLAS that it finds. A preloaded library plays the odd ones."""

import os
import subprocess
from pathlib import Path

import pytest

from harness import SANITIZED, inverse_residual, random_matrix

pytestmark = pytest.mark.skipif(SANITIZED, reason="the sanitizer's library must be loaded first")

UNKNOWN_PROCESSOR = """
#include <stdlib.h>
const char *openblas_get_corename(void)
{
    return getenv("OPENBLAS_CORETYPE") ? getenv("OPENBLAS_CORETYPE") : "Prescott";
}
"""
IDLE_DGEMM = "void cblas_dgemm(void) {}"


def preload(sandbox, source):
    library = sandbox.home / "odd.so"
    command = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", library]
    subprocess.run(command, input=source, text=True, check=True)
    sandbox.environment["LD_PRELOAD"] = str(library)


def test_sse3_fallback_is_corrected_unless_the_user_chose(sandbox):
    flags = set(Path("/proc/cpuinfo").read_text().split())
    best = "Haswell" if {"avx2", "fma"} <= flags else "Prescott"
    best = "SkylakeX" if {"avx512vl", "avx512dq", "avx512bw"} <= flags else best
    preload(sandbox, UNKNOWN_PROCESSOR)
    a = random_matrix(300)
    report = sandbox.report("run", "invert", sandbox.save("a.npy", a), "-o", "x.npy")
    assert report["workers"][0]["blas_kernel"] == os.environ.get("OPENBLAS_CORETYPE", best)
    assert inverse_residual(a, sandbox.load("x.npy")) < 1


def test_worker_with_a_wrong_dgemm_refuses_to_start(sandbox):
    preload(sandbox, IDLE_DGEMM)
    source = sandbox.save("a.npy", random_matrix(10))
    result = sandbox.invctl("run", "invert", source, "-o", "x.npy", code=1)
    assert "got an exact product wrong" in result.stderr
    assert not (sandbox / "x.npy").exists()
