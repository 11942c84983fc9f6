"""Run as root by `make test-ssh`: an sshd on each of two hosts of a private network."""

import json
import os
import subprocess

import pytest

from harness import wait_until
from installation import LAUNCH, assert_inverts, leftovers, run, serve
from namespaces import address_of, on_host, require_network

HOSTS = (1, 2)


@pytest.fixture
def launch(sandbox):
    """The launcher's command line, up to the job."""
    require_network()
    os.makedirs("/run/sshd", exist_ok=True)
    for key in ("host_key", "user_key"):
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", sandbox / key)
    (sandbox / "known_hosts").write_text("* " + (sandbox / "host_key.pub").read_text())
    (sandbox / "ssh_config").write_text(
        f"IdentityFile {sandbox / 'user_key'}\nIdentitiesOnly yes\n"
        f"UserKnownHostsFile {sandbox / 'known_hosts'}\n"
    )
    (sandbox / "sshd_config").write_text(
        f"HostKey {sandbox / 'host_key'}\nAuthorizedKeysFile {sandbox / 'user_key.pub'}\n"
        "StrictModes no\nPidFile none\nPasswordAuthentication no\nPermitUserRC no\n"
        f"SetEnv TMPDIR={sandbox.home / 'tmp'} HOME={sandbox.home}\n"
    )
    (sandbox / "hosts").write_text("# two\n" + "".join(f"{address_of(h)}\n" for h in HOSTS))
    command = ["-D", "-e", "-f", sandbox / "sshd_config"]
    servers = [serve(sandbox, *on_host(host), "/usr/sbin/sshd", *command) for host in HOSTS]
    wait_until(lambda: all("listening" in server.log for server in servers), "sshd")
    return [LAUNCH, "--hosts", "hosts", "--ssh-config", "ssh_config", "--threads", "1"]


def test_job_runs_on_every_listed_host_and_leaves_nothing(sandbox, launch):
    options = {"cwd": sandbox.directory, "env": sandbox.environment}
    assert_inverts(sandbox, launch, **options)
    job = ("invert", "a.npy", "-o", "y.npy", "--block-size", 32, "--json")
    workers = json.loads(run(*launch, *job, **options).stdout)["workers"]
    assert {w["name"] for w in workers if w["tasks"]} == {f"{address_of(h)}-{h}" for h in HOSTS}
    assert leftovers(sandbox.home) == []


def test_remote_workers_end_when_the_launcher_is_killed(sandbox, launch):
    def remote():
        return [each for each in leftovers(sandbox.home) if "invgrid-worker" in str(each)]

    # The job waits for its input on a pipe that stays open.
    job = ["invert", "-", "--input-format", "csv", "-o", "x.npy"]
    options = {"cwd": sandbox.directory, "env": sandbox.environment, "stdin": subprocess.PIPE}
    with subprocess.Popen([*launch, *job], **options) as launcher:
        wait_until(lambda: sum("--key-file" in str(each) for each in remote()) == 2, "two workers")
        launcher.kill()
        wait_until(lambda: not remote(), "the workers and their files to go", timeout=20)
