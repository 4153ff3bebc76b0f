"""Runs a page's `sh` blocks in order. A line may end in `# exits 1`."""

import os
import re
import subprocess
import sys
from pathlib import Path

# Installs, servers and other engines have tests of their own.
ELSEWHERE = re.compile(
    r"(make|pip|export|source|.*uv pip) |breadcrumbs (ui|explore|spark)\b|.*--target (spark|databricks|postgres)"
)


def commands(page):
    blocks = re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    return [line for block in blocks for line in block.splitlines() if line and not ELSEWHERE.match(line)]


def run_page(page, folder):
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for line in commands(page):
        done = subprocess.run(["bash", "-c", line], cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == ("# exits 1" in line), f"{line}\n{done.stdout}{done.stderr}"
        assert "Traceback" not in done.stderr
