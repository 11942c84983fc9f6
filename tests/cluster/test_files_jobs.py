"""Files on their way through real jobs."""

import numpy as np
import pandas as pd
import pytest

SHEAR = np.array([[1.0, 2], [0, 1]])
ECONOMY = ",NA,b\nNA,.2,.3\nb,.4,.1\n"


def table(path, **options):
    return pd.read_csv(path, index_col=0, keep_default_na=False, **options)


@pytest.mark.parametrize(
    "stored",
    [SHEAR, np.asfortranarray(SHEAR), SHEAR.astype(">f8"), SHEAR.astype("i8")],
    ids=["C", "Fortran", "big-endian", "int64"],
)
def test_storage_does_not_change_the_inverse(shared_cluster, stored):
    shared_cluster.invctl("submit", "invert", shared_cluster.save("a.npy", stored), "-o", "x.npy")
    assert shared_cluster.load("x.npy").tolist() == [[1, -2], [0, 1]]


@pytest.mark.parametrize("order", "CF")
def test_nan_in_a_file_used_in_place_is_named(shared_cluster, order):
    a = np.eye(3, order=order)
    a[2, 1] = np.nan
    message = shared_cluster.refusal(
        "submit", "invert", shared_cluster.save("a.npy", a), "-o", "x.npy"
    )
    assert "row 3, column 2" in message


def test_a_leontief_inverse_keeps_labels_and_separator_when_detached(shared_cluster):
    (shared_cluster / "a.csv").write_text(ECONOMY.replace(",", ";").replace(".", "0,"))
    leontief = ("--scale", -1, "--shift", 1)
    job = shared_cluster.invctl("submit", "invert", "a.csv", "--detach", *leontief).stdout.strip()
    shared_cluster.invctl("fetch", job, "-o", "x.csv")
    x = table(shared_cluster / "x.csv", sep=";", decimal=",")
    assert list(x.index) == list(x.columns) == ["NA", "b"]
    np.testing.assert_allclose(x, [[3 / 2, 1 / 2], [2 / 3, 4 / 3]], rtol=1e-14)
    shared_cluster.invctl("verify", "a.csv", "x.csv", *leontief)


@pytest.mark.parametrize("operation", ["solve", "multiply"])
def test_the_first_label_that_differs_is_named(shared_cluster, operation):
    (shared_cluster / "a.csv").write_text(ECONOMY)
    (shared_cluster / "b.csv").write_text(",demand\nNA,1\nc,2\n")
    message = shared_cluster.refusal("submit", operation, "a.csv", "b.csv", "-o", "x.csv")
    assert "'b'" in message
    assert "'c'" in message


@pytest.mark.parametrize("operation", ["solve", "multiply"])
@pytest.mark.parametrize("a", ["p,q\n1,2\n0,1\n", "p,1,2\nq,0,1\n"], ids=["columns", "rows"])
def test_labels_along_one_edge_show_that_b_is_in_another_order(shared_cluster, operation, a):
    job = ("submit", operation, "a.csv", "b.csv", "-o", "x.csv")
    (shared_cluster / "a.csv").write_text(a)
    (shared_cluster / "b.csv").write_text(",y\nq,1\np,2\n")
    assert "do not agree" in shared_cluster.refusal(*job)
    (shared_cluster / "b.csv").write_text(",y\np,2\nq,1\n")
    shared_cluster.invctl(*job)


def test_advice_on_one_table_says_how_to_spare_the_other(shared_cluster):
    job = ("submit", "multiply", "a.csv", "b.csv", "-o", "x.npy")
    (shared_cluster / "a.csv").write_text("1,0\n0,1\n")
    (shared_cluster / "b.csv").write_text("5%,10%\n0.5,1.5\n2.5,3.5\n")
    assert "N,M" in shared_cluster.refusal(*job)
    shared_cluster.invctl(*job, "--header-rows", "0,1")
    assert shared_cluster.load("x.npy").tolist() == [[0.5, 1.5], [2.5, 3.5]]


def test_a_job_reads_and_writes_pipes(shared_cluster):
    arguments = ("submit", "invert", "-", "-o", "-", "--output-format", "txt")
    result = shared_cluster.invctl(*arguments, input="  4 0\n\n  0 16")
    assert np.loadtxt(result.stdout.splitlines()).tolist() == [[0.25, 0], [0, 0.0625]]


@pytest.mark.parametrize("quote", ['"', ""])
@pytest.mark.parametrize(("extension", "separator"), [("txt", " "), ("tsv", "\t"), ("csv", ",")])
def test_the_layout_of_write_table_is_kept(shared_cluster, quote, extension, separator):
    def spelled(text):
        return text.replace("'", quote).replace(" ", separator)

    source, result = f"a.{extension}", f"x.{extension}"
    (shared_cluster / source).write_text(spelled("'x' 'y'\n'a' 1 2\n'b' 0 1\n"))
    job = shared_cluster.invctl("submit", "invert", source, "--detach").stdout.strip()
    shared_cluster.invctl("fetch", job, "-o", result)
    written = (shared_cluster / result).read_text().replace("-0.0", "0.0")
    assert written == spelled("'a' 'b'\n'x' 1.0 -2.0\n'y' 0.0 1.0\n")
