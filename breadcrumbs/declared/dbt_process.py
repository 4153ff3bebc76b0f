"""Runs a line of Python that uses dbt, in a child process."""

import re
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from breadcrumbs.errors import refusal_of_disk

QUIET_ENVIRONMENT = {"DBT_SEND_ANONYMOUS_USAGE_STATS": "false", "DO_NOT_TRACK": "1"}
CLOCK_TIME = re.compile(r"^\d\d:\d\d:\d\d(  ?|$)")

_awaited: dict[threading.Thread, "subprocess.Popen[str]"] = {}


def call_program(
    program: str,
    arguments: Sequence[str],
    folder: Path,
    environment: Mapping[str, str],
    tell: Callable[[str], None] = lambda line: None,
) -> tuple[bool, str]:
    """Returns whether it succeeded, and all that it printed."""
    lines = []
    with subprocess.Popen(
        [sys.executable, "-c", program, *arguments],
        cwd=folder,
        env={**environment, **QUIET_ENVIRONMENT, "PYTHONUTF8": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    ) as process:
        try:
            _awaited[threading.current_thread()] = process
            for line in process.stdout or ():
                lines.append(CLOCK_TIME.sub("", line.rstrip()))
                tell(lines[-1])
        except BaseException:
            process.send_signal(signal.SIGINT)  # dbt then cancels its statements
            raise
        finally:
            _awaited.pop(threading.current_thread(), None)
    printed = "\n".join(lines).strip()
    refusal = process.returncode and "Traceback" in printed and refusal_of_disk(printed)
    return process.returncode == 0, refusal or printed


def interrupt(thread: threading.Thread) -> None:
    """Stops the program that another thread is waiting for, if there is one."""
    if process := _awaited.get(thread):
        process.send_signal(signal.SIGINT)
