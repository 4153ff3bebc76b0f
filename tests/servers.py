"""The product's servers as real processes on loopback, and a browser to look at them with."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

BREADCRUMBS = str(Path(sys.executable).with_name("breadcrumbs"))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, what, seconds=240):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.5)
    return found


def answers(url):
    with suppress(OSError), urllib.request.urlopen(url, timeout=20) as response:
        return response.status == 200
    return False


@contextmanager
def serving(command, directory, log):
    """Starts a command that takes --port, in a process group of its own. Gives its address and its process."""
    port = free_port()
    with Path(log).open("a") as output:
        process = subprocess.Popen(
            [*command, "--port", str(port)], cwd=directory, stdout=output, stderr=output, start_new_session=True
        )
    url = f"http://127.0.0.1:{port}"
    try:
        wait_for(lambda: process.poll() is not None or answers(url), url)
        assert process.poll() is None, Path(log).read_text()
        yield url, process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def browser_page(width=1600, height=900):
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(
            viewport={"width": width, "height": height}
        )
        page.route(lambda url: not url.startswith("http://127.0.0.1:"), lambda route: route.abort())
        page.set_default_timeout(60_000)
        yield page
