"""Follows a page of the manual as a reader would.

Each line of a `sh` block is run, and may end in `# exits 1`. A `python` block is run as a script, and a block with a
`title` is saved under that name. A `text` block must be part of what the block before it printed, apart from spacing;
`…` stands for anything.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from tests.servers import answers, serving
from tests.support import ROOT

ON_ANY_ENGINE = [ROOT / "docs/guides/answer-an-auditor.md", ROOT / "docs/guides/close-a-month.md"]
BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)
INSTALLS = re.compile(r"(make|pip|.*uv pip) ")  # test_install.py runs these
SERVES = re.compile(r"breadcrumbs (ui|explore)\b")


def commands(page):
    return [line for kind, _, text in BLOCK.findall(page.read_text()) if kind == "sh" for line in _lines(text)]


def _lines(text):
    return [line for line in text.replace("\\\n", "").splitlines() if line and not line.startswith("#")]


def is_part_of(shown, printed):
    """Rules of tables are left out, since their length follows the widest value."""
    shown, printed = (" ".join(re.sub("─{3,}", "", text).split()) for text in (shown, printed))
    return re.search(".*?".join(re.escape(part.strip()) for part in shown.split("…")), printed) is not None


def run_page(page, folder, *, same_output=True):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    printed = ""

    def run(command, code):
        done = subprocess.run(command, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True)
        assert done.returncode == code and "Traceback" not in done.stderr, f"{command}\n{done.stdout}{done.stderr}"
        return done.stdout + done.stderr

    for kind, title, text in BLOCK.findall(page.read_text()):
        if title:
            (folder / title).parent.mkdir(parents=True, exist_ok=True)
            (folder / title).write_text(text)
        elif kind == "text":
            assert not same_output or is_part_of(text, printed), f"The page shows:\n{text}\nIt printed:\n{printed}"
        elif kind == "python":
            printed = run([sys.executable, "-c", text], 0)
        elif kind == "sh":
            printed = ""
            for line in (line for line in _lines(text) if not INSTALLS.match(line)):
                if SERVES.match(line):
                    program, *arguments = shlex.split(line, comments=True)
                    with serving([Path(sys.executable).with_name(program), *arguments], folder, folder / "log") as at:
                        assert answers(at[0])
                else:
                    printed += run(["bash", "-c", line], int("# exits 1" in line))
