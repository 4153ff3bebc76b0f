"""Signs and checks with `ssh-keygen -Y`. Only that program reads a private key."""

import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from breadcrumbs.errors import BreadcrumbsError, UsageError

NAMESPACE = "breadcrumbs"
FINGERPRINT = re.compile(r"SHA256:[\w+/]{43}")


class NotAllowed(BreadcrumbsError):
    """A key that the list of signers does not have, or does not allow now."""


def fingerprint_of(key: Path) -> str:
    """Gives the fingerprint of a private or public key, or of a certificate's."""
    found = FINGERPRINT.search(_keygen("-l", "-f", key.absolute()).stdout.decode(errors="replace"))
    if found is None:
        raise UsageError(f"{key} is not an SSH key. Give a private key, or the public key of one that your agent has.")
    return found[0]


def sign(statement: bytes, key: Path) -> str:
    """Signs with a key file, or with the agent for a public key. A passphrase or a touch is asked for as in git."""
    with _file(statement) as path:  # standard input stays free for the passphrase
        done = subprocess.run([_program(), "-q", "-Y", "sign", "-n", NAMESPACE, "-f", key.absolute(), path], stdout=2)
        if done.returncode:
            raise BreadcrumbsError(
                f"Nothing was signed, since ssh-keygen could not sign with {key}."
                " Give a private key, or the public key of one that your agent has."
            )
        return path.with_suffix(".sig").read_text(encoding="ascii")


def key_that_signed(statement: bytes, signature: str) -> str | None:
    """Gives the fingerprint of the key, or None if this is no signature of the statement."""
    with _file(signature.encode()) as path:
        done = _keygen("-Y", "check-novalidate", "-n", NAMESPACE, "-s", path, given=statement)
    found = FINGERPRINT.search(done.stdout.decode(errors="replace"))
    return found[0] if found and not done.returncode else None


def principals(statement: bytes, signature: str, signers: Path) -> list[str]:
    """Gives the names under which the list allows the signature's key, now. Raises NotAllowed if there is none."""
    with _file(signature.encode()) as path:
        files = ("-f", signers.absolute(), "-s", path)
        found = _keygen("-Y", "find-principals", *files)
        checks = {
            name: _keygen("-Y", "verify", "-n", NAMESPACE, "-I", name, *files, given=statement)
            for name in found.stdout.decode(errors="replace").splitlines()
        }
    if allowed := [name for name, done in checks.items() if not done.returncode]:
        return allowed
    said = b"".join(done.stderr for done in (found, *checks.values()))
    if b"expired" in said or b"not yet valid" in said:
        raise NotAllowed(f"has expired in {signers.name}, or is not valid yet")
    raise NotAllowed(
        f"is not allowed the namespace {NAMESPACE} in {signers.name}" if checks else f"is not listed in {signers.name}"
    )


def _keygen(*arguments: str | Path, given: bytes = b"") -> "subprocess.CompletedProcess[bytes]":
    return subprocess.run([_program(), *arguments], input=given, capture_output=True)


def _program() -> str:
    if program := shutil.which("ssh-keygen"):
        return program
    raise UsageError(
        "Signatures need ssh-keygen, of OpenSSH 8.9 or later, and it was not found. Install OpenSSH's client."
    )


@contextmanager
def _file(content: bytes) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "text")).write_bytes(content)
        yield path
