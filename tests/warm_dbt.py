"""Forks each dbt command of the tests from a process that has imported dbt, which saves seconds every time."""

import multiprocessing
import os
import sys
import time
from contextlib import contextmanager
from types import SimpleNamespace
from unittest import mock

from breadcrumbs.declared import dbt_command, dbt_process

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["tests.preloaded"])


def _run(arguments, directory, environment, output):
    for stream in (1, 2):
        os.dup2(output.fileno(), stream)
    os.chdir(directory)
    os.environ.clear()
    os.environ.update(environment)
    time.tzset()
    _, _, program, *rest = arguments
    sys.argv = ["-c", *rest]
    sys.stdout.reconfigure(line_buffering=True)
    exec(program, {"__name__": "__main__"})


class Process:
    """Stands for `subprocess.Popen([python, "-c", program, ...])`, with both outputs in one pipe."""

    def __init__(self, arguments, cwd, env, **_):
        read, write = CONTEXT.Pipe(duplex=False)
        self._process = CONTEXT.Process(target=_run, args=(arguments, cwd, dict(env), write))
        self._process.start()
        self.stdout = open(os.dup(read.fileno()), encoding="utf-8", errors="replace")  # noqa: SIM115
        read.close(), write.close()

    def send_signal(self, number):
        os.kill(self._process.pid, number)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stdout.close()
        self._process.join()
        self.returncode = self._process.exitcode


def plain_dbt(directory, *arguments):
    """Returns the exit code of `dbt` with these arguments, and what it printed."""
    command = [sys.executable, "-c", dbt_command.PROGRAM, *map(str, arguments), "--no-use-colors"]
    with Process(command, directory, {**os.environ, **dbt_process.QUIET_ENVIRONMENT}) as process:
        printed = process.stdout.read()
    return process.returncode, printed


@contextmanager
def forking():
    """The product starts its dbt that way too."""
    with mock.patch.object(dbt_process, "subprocess", SimpleNamespace(Popen=Process, PIPE=None, STDOUT=None)):
        yield
