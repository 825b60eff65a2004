"""The installed `dormouse` command on a pseudo-terminal."""

import os
import pty
import select
import subprocess
from contextlib import contextmanager

from tests.support.command import PROGRAM
from tests.support.real.tools import bare_environment


class Terminal:
    def __init__(self, descriptor, process):
        self.descriptor = descriptor
        self.process = process
        self._unread = b""

    def read_until(self, words):
        while words.encode() not in self._unread:
            assert select.select([self.descriptor], [], [], 120)[0], self._unread
            self._unread += os.read(self.descriptor, 4096)
        before, _, self._unread = self._unread.partition(words.encode())
        return before.decode()

    def ask(self, line):
        os.write(self.descriptor, f"{line}\n".encode())
        return self.read_until("you> ")


@contextmanager
def at_a_terminal(folder, *words):
    ours, theirs = pty.openpty()
    environment = bare_environment(folder, TMPDIR=str(folder), TERM="dumb")
    with subprocess.Popen([PROGRAM, *words], env=environment, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        try:
            yield Terminal(ours, process)
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)
