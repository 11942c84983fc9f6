"""Runs invctl on a pseudo-terminal."""

import os
import pty
import select
import subprocess
import termios

from harness import BIN, TIMEOUT, assert_no_sanitizer_report


class Terminal:
    def __init__(self, sandbox, *arguments, rows=24, columns=120):
        self.screen, device = pty.openpty()
        termios.tcsetwinsize(device, (rows, columns))
        self.text = ""
        self.process = subprocess.Popen(
            [BIN / "invctl", *arguments],
            cwd=sandbox.directory,
            env={**sandbox.environment, "TERM": "xterm"},
            stdin=subprocess.DEVNULL,
            stdout=device,
            stderr=device,
        )
        os.close(device)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.screen)
        assert_no_sanitizer_report(self.text)

    def expect(self, words):
        """Returns all that has been shown, once the words are among it."""
        while words not in self.text:
            assert select.select([self.screen], [], [], TIMEOUT)[0], self.text
            self.text += os.read(self.screen, 65536).decode(errors="replace")
        return self.text
