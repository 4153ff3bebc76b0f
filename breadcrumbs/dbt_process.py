"""Runs a line of Python that uses dbt, in a child process."""

import re
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

QUIET_ENVIRONMENT = {"DBT_SEND_ANONYMOUS_USAGE_STATS": "false", "DO_NOT_TRACK": "1"}
CLOCK_TIME = re.compile(r"^\d\d:\d\d:\d\d  ?")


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
            for line in process.stdout or ():
                lines.append(CLOCK_TIME.sub("", line.rstrip()))
                tell(lines[-1])
        except BaseException:
            process.send_signal(signal.SIGINT)  # dbt then cancels its statements
            raise
    return process.returncode == 0, "\n".join(lines).strip()
