"""Starting, awaiting and stopping child processes."""

import contextlib
import random
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Self, TypeVar

import httpx

T = TypeVar("T")

_handed_out: set[int] = set()


class Process:
    def __init__(self, command: Sequence[object], log: Path, stdout: IO[bytes] | int | None = None) -> None:
        self.log = log
        with log.open("ab") as output:
            # In a session of its own, so that Ctrl-C reaches only the parent, which then stops things in order.
            self.popen = subprocess.Popen(
                list(map(str, command)),
                stdin=subprocess.DEVNULL,
                stdout=stdout or output,
                stderr=output,
                start_new_session=True,
            )

    def wait_until(self, condition: Callable[[], object], seconds: float = 60) -> None:
        def alive_and_met() -> object:
            if self.popen.poll() is not None:
                raise RuntimeError(f"{self.popen.args!r} ended:\n{self.log.read_text()[-2000:]}")
            return condition()

        try:
            eventually(alive_and_met, seconds)
        except BaseException:
            self.stop()
            raise

    def memory_mib(self, field: str = "VmRSS") -> float:
        """Resident now, or with VmHWM at its peak. Linux only."""
        status = Path(f"/proc/{self.popen.pid}/status").read_text()
        return int(status.partition(f"{field}:")[2].split()[0]) / 1024

    def stop(self) -> None:
        self.popen.kill()
        self.popen.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def eventually(condition: Callable[[], T], seconds: float = 20, pause: float = 0.03) -> T:
    """The first true value of `condition`. A refused connection counts as false."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            if value := condition():
                return value
            last: object = value
        except httpx.TransportError as error:
            last = error
        if time.monotonic() > deadline:
            raise TimeoutError(f"still {last!r} after {seconds} s")
        time.sleep(pause)


def free_port() -> int:
    """From below the ephemeral range, so that no outgoing connection takes it before its server starts."""
    for _ in range(1000):
        port = random.SystemRandom().randrange(20_000, 32_000)
        if port not in _handed_out:
            with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
                _handed_out.add(port)
                return port
    raise OSError("no free port on loopback")
