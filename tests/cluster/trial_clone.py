"""Run by `make test-clone`: builds the last commit from nothing."""

from installation import PROJECT, assert_inverts, make, outside_checkout, run


def test_installed_clone_inverts_a_matrix_after_the_clone_is_gone(sandbox):
    run("git", "clone", PROJECT.as_uri(), sandbox / "clone")
    make("install", f"PREFIX={sandbox / 'prefix'}", project=sandbox / "clone")
    run("rm", "-r", sandbox / "clone")
    assert_inverts(sandbox, ["invctl", "run"], **outside_checkout(sandbox, sandbox / "prefix/bin"))
