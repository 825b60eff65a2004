"""A server process on a loopback port of its own."""

import socket
import subprocess
import time

START_SECONDS = 120  # LNbits takes 8 on an idle machine, and tests run side by side
STOP_SECONDS = 5
POLL_SECONDS = 0.05
LOG_TAIL_CHARS = 4000


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Server:
    """Runs `command` in `folder`, where its data and `server.log` stay. Also a context manager."""

    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.port = free_port()
        self.command = []
        self.environment = {}
        self.process = None

    def start(self):
        """Return once the server is ready. After `stop`, it comes back on the same port."""
        assert self.process is None, "the server is already running"
        with (self.folder / "server.log").open("ab") as log:
            self.process = subprocess.Popen(
                [str(word) for word in self.command],
                cwd=self.folder,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            self._wait_until_ready()
            self.prepare()
        except BaseException:
            self.stop()
            raise

    def stop(self):
        process, self.process = self.process, None
        if process is None:
            return
        process.terminate()
        try:
            process.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()

    def log(self):
        return (self.folder / "server.log").read_text(errors="replace")

    def is_ready(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def prepare(self):
        """What must be done to a ready server before tests can use it."""

    def _wait_until_ready(self):
        deadline = time.monotonic() + START_SECONDS
        while not self.is_ready():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{type(self).__name__} did not start:\n{self.log()[-LOG_TAIL_CHARS:]}")
            time.sleep(POLL_SECONDS)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
