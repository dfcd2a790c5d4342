"""Child processes that never outlive their parent."""

import math
import os
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Protocol

# The guard's input closes when this process ends, even by kill -9. It then kills its process group.
_GUARD = ("/bin/sh", "-c", "read _; kill -9 0")
RESTART_SECONDS = 1.0


class Process(Protocol):
    @property
    def returncode(self) -> int | None: ...

    def poll(self) -> int | None: ...

    def terminate(self) -> None: ...


class Part:
    """A program in a process group of its own, out of reach of the terminal's Ctrl-C."""

    def __init__(self, name: str, command: Sequence[str], **options: Any) -> None:
        self.name, self._command, self._options = name, command, options
        self._start()

    def _start(self) -> None:
        self._started = time.monotonic()
        self._guard = subprocess.Popen(_GUARD, stdin=subprocess.PIPE, process_group=0)
        self._process = self._launch()

    def _launch(self) -> Process:
        return subprocess.Popen(
            self._command, stdin=subprocess.DEVNULL, stdout=2, process_group=self._guard.pid, **self._options
        )

    def is_running(self) -> bool:
        return self._process.poll() is None

    def revive(self) -> bool:
        """Start the program again if it has ended. True if it had."""
        if self.is_running() or time.monotonic() < self._started + RESTART_SECONDS:
            return False
        self.finish(0)
        self._start()
        return True

    def interrupt(self) -> None:
        self._process.terminate()

    def finish(self, seconds: float) -> None:
        """Wait so long for the program to end, then kill whatever is left of its group."""
        self._wait(seconds)
        # macOS refuses to signal a group whose members have all ended.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._guard.pid, signal.SIGKILL)
        self._wait(math.inf)
        self._guard.communicate()

    def _wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self.is_running() and time.monotonic() < deadline:
            time.sleep(0.01)
