import shutil
import sys

import pytest

from harness import BIN, SANITIZED
from installation import PROJECT, assert_inverts, make, outside_checkout, run

pytestmark = pytest.mark.skipif(SANITIZED, reason="only the plain build is installed")

INVERT_IN_PYTHON = "import invgrid; print(invgrid.__file__, invgrid.inv([[1, 2], [0, 1]]).tolist())"


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    directory = tmp_path_factory.mktemp("prefix")
    make("install", f"PREFIX={directory}")
    return directory


def assert_python_inverts(sandbox, programs, packages):
    options = outside_checkout(sandbox, programs, PYTHONPATH=str(packages))
    printed = run(sys.executable, "-c", INVERT_IN_PYTHON, **options).stdout
    assert printed == f"{packages}/invgrid/__init__.py [[1.0, -2.0], [0.0, 1.0]]\n"


def test_installed_programs_invert_a_matrix(sandbox, prefix):
    assert_inverts(sandbox, ["invctl", "run"], **outside_checkout(sandbox, prefix / "bin"))


def test_destdir_stays_out_of_the_files_and_uninstall_removes_them_all(tmp_path):
    where = (f"DESTDIR={tmp_path}/a stage", "PREFIX=/opt/grid")
    make("install", *where)
    unit = tmp_path / "a stage/opt/grid/lib/systemd/system/invgrid-worker.service"
    assert "\nExecStart=/opt/grid/bin/invgrid-worker " in unit.read_text()
    make("uninstall", *where)
    assert [path for path in tmp_path.rglob("*") if not path.is_dir()] == []


@needs("dpkg-deb")
def test_debian_package_inverts_a_matrix(sandbox):
    make("deb")
    package = max(BIN.parent.glob("invgrid_*.deb"), key=lambda path: path.stat().st_mtime)
    depends = run("dpkg-deb", "--field", package, "Depends").stdout
    assert "libuv1" in depends and "libopenblas0" in depends
    run("dpkg-deb", "--extract", package, sandbox / "root")
    programs = sandbox / "root/usr/bin"
    assert_inverts(sandbox, ["invctl", "run"], **outside_checkout(sandbox, programs))
    assert_python_inverts(sandbox, programs, sandbox / "root/usr/lib/python3/dist-packages")


def test_package_installed_by_pip_inverts_a_matrix(sandbox, prefix):
    source = shutil.copytree(PROJECT / "python", sandbox / "source")
    offline = ("--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check")
    run(sys.executable, "-m", "pip", "install", *offline, "--target", sandbox / "site", source)
    assert_python_inverts(sandbox, prefix / "bin", sandbox / "site")
    version = sandbox.invctl("--version").stdout.split()[1]
    assert (sandbox / f"site/invgrid-{version}.dist-info").is_dir()
    assert (sandbox / "site/invgrid/py.typed").exists()


@needs("systemd-analyze")
@pytest.mark.parametrize("daemon", ["coordinator", "worker"])
def test_systemd_units_are_valid_and_hardened(prefix, daemon):
    unit = prefix / f"lib/systemd/system/invgrid-{daemon}.service"
    assert "invgrid" not in run("systemd-analyze", "verify", "--man=no", unit).stderr
    run("systemd-analyze", "security", "--offline=yes", "--threshold=20", unit)


@needs("groff")
@pytest.mark.parametrize(
    "page, words",
    [
        ("invctl", "3 singular matrix"),
        ("invctl-run", "--block-size"),
        ("invgrid-coordinator", "--state-dir DIR"),
        ("invgrid-worker", "--scratch-dir DIR"),
        ("invgrid-launch", "--hosts FILE"),
    ],
)
def test_man_pages_render_without_warnings(prefix, page, words):
    path = prefix / f"share/man/man1/{page}.1"
    result = run("groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=200n", path)
    assert result.stderr == ""
    assert words in result.stdout and "SYNOPSIS" in result.stdout


@pytest.mark.parametrize(
    "line, expected",
    [
        ("invctl su", ["submit"]),
        ("invctl run ", ["invert", "solve", "multiply", "factor", "det"]),
        ("invctl plan mu", ["multiply"]),
        ("invctl run invert --blo", ["--block-size"]),
        ("invctl run invert --method ch", ["cholesky"]),
        ("invctl run invert ", []),
        ("invgrid-worker --scr", ["--scratch-dir"]),
    ],
)
def test_completion_offers_commands_operations_options_and_choices(sandbox, prefix, line, expected):
    script = """source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _invgrid "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}" """
    words = line.split(" ")
    completion = prefix / "share/bash-completion/completions" / words[0]
    options = outside_checkout(sandbox, prefix / "bin")
    assert run("bash", "-c", script, completion, *words, **options).stdout.split() == expected
