"""A part that is a copy of this process, and so need not import the libraries again. Only for Linux."""

import os
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import NoReturn

from setproctitle import setproctitle

from directsem_service.processes import Part


class _Child:
    """What `Part` uses of a `subprocess.Popen`."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self.returncode: int | None = None

    def poll(self) -> int | None:
        if self.returncode is None and (ended := os.waitpid(self._pid, os.WNOHANG))[0]:
            self.returncode = os.waitstatus_to_exitcode(ended[1])
        return self.returncode

    def terminate(self) -> None:
        if self.poll() is None:
            os.kill(self._pid, signal.SIGTERM)


def _let_go_of_files(kept: Collection[int]) -> None:
    """Such as the guards' pipes and the folder's lock. Their numbers stay taken, as objects hold them."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for number in {int(path.name) for path in Path("/proc/self/fd").iterdir()} - {1, 2, nothing, *kept}:
        os.dup2(nothing, number, inheritable=number == 0)
    os.dup2(2, 1)


class Forked(Part):
    """Runs `main` as if it had been started with this command, environment and files."""

    def __init__(
        self,
        name: str,
        command: Sequence[str],
        main: Callable[[], None],
        env: Mapping[str, str],
        pass_fds: Collection[int],
    ) -> None:
        self._main, self._environment, self._kept = main, env, pass_fds
        super().__init__(name, command)

    def _launch(self) -> _Child:
        if not (pid := os.fork()):
            self._run()
        # Either process may get here first.
        os.setpgid(pid, self._guard.pid)
        return _Child(pid)

    def _run(self) -> NoReturn:
        """It must never return, since the caller's cleaning up is the parent's alone."""
        status = 1
        try:
            os.setpgid(0, self._guard.pid)
            signal.signal(signal.SIGINT, signal.default_int_handler)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            _let_go_of_files(self._kept)
            os.environ.update(self._environment)
            tempfile.tempdir, sys.argv = None, list(self._command)
            setproctitle(" ".join(self._command))
            self._main()
        except SystemExit as end:
            if isinstance(end.code, str):
                print(end.code, file=sys.stderr, flush=True)
            status = int(bool(end.code))
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(status)
