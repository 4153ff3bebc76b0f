"""Runs a line of Python that uses dbt, in a child process."""

import re
import signal
import subprocess
import sys
import threading
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from breadcrumbs.errors import refusal_of_disk

QUIET_ENVIRONMENT = {"DBT_SEND_ANONYMOUS_USAGE_STATS": "false", "DO_NOT_TRACK": "1"}
GRACE = 10  # seconds for an interrupted program to end
CLOCK_TIME = re.compile(r"^\d\d:\d\d:\d\d(  ?|$)")


@dataclass
class Program:
    """A line of Python to run in a child process. Its result is there once `lines` or `run` has ended."""

    code: str
    arguments: Sequence[str]
    folder: Path
    environment: Mapping[str, str]
    succeeded: bool = False
    printed: str = ""

    def lines(self) -> Generator[str, None, None]:
        """Runs it, and yields each line as it is printed. Closing this early interrupts the program."""
        lines = []
        with subprocess.Popen(
            [sys.executable, "-c", self.code, *self.arguments],
            cwd=self.folder,
            env={**self.environment, **QUIET_ENVIRONMENT, "PYTHONUTF8": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        ) as process:
            assert process.stdout is not None
            try:
                for line in process.stdout:
                    lines.append(CLOCK_TIME.sub("", line.rstrip()))
                    yield lines[-1]
            except BaseException:
                process.send_signal(signal.SIGINT)
                # dbt cancels its statements, and then waits for any Python model, which it cannot stop.
                # A second interrupt ends that wait, and still lets the hook record the tests that have run.
                endings = [
                    threading.Timer(n * GRACE, process.send_signal, [number])
                    for n, number in enumerate((signal.SIGINT, signal.SIGKILL), 1)
                ]
                for ending in endings:
                    ending.start()
                try:
                    process.stdout.read()
                finally:
                    for ending in endings:
                        ending.cancel()
                raise
        printed = "\n".join(lines).strip()
        refusal = process.returncode and "Traceback" in printed and refusal_of_disk(printed)
        self.succeeded, self.printed = process.returncode == 0, refusal or printed

    def run(self) -> "Program":
        for _ in self.lines():
            pass
        return self
