"""Hashes settings and code without giving a secret away."""

import hashlib
import hmac
import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

SECRET_PREFIX = "DBT_ENV_SECRET"
SECRET_NAME = re.compile(r"secret|passw|passphrase|pwd|token|credential|connection_string|(\b|_)(key|pass)(\b|_)", re.I)
SECRET_IN_TEXT = re.compile(r"(secret|passw|pwd|token|key)\w*\s*=|://[^/\s]*:[^/\s]*@", re.I)


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:16]


def keyed_digest(key: bytes, *parts: object) -> str:
    """Gives a digest that cannot be used to check a guess at its parts without the key."""
    return hmac.new(key, json.dumps(parts, sort_keys=True, default=str).encode(), "sha256").hexdigest()[:16]


@dataclass(frozen=True)
class Hashed:
    """A value's digest, in both forms in which it may have been stored."""

    forms: tuple[str, str]  # plain, then keyed: a stored digest in either form stands for the same value
    secret: bool

    @property
    def stored(self) -> str:
        """The form that may go into the ledger."""
        return self.forms[self.secret]


def hashed(key: bytes, value: object, environment: Iterable[str] = (), *, secret: bool = False) -> Hashed:
    """Hashes a value in both forms. It counts as secret where it holds a value that came from the environment."""
    text = json.dumps(value, default=str)
    held = (json.dumps(found)[1:-1] for found in environment if found)
    return Hashed((digest(value), keyed_digest(key, value)), secret or any(found in text for found in held))


def without_secrets(value: Any) -> Any:
    """Drops from settings what is named or written like a secret, or comes from one of dbt's secret variables.

    >>> without_secrets({"path": "a.duckdb", "settings": {"s3_secret_access_key": "x", "TimeZone": "UTC"}})
    {'path': 'a.duckdb', 'settings': {'TimeZone': 'UTC'}}
    """
    if isinstance(value, Mapping):
        return {name: without_secrets(item) for name, item in value.items() if not SECRET_NAME.search(str(name))}
    if isinstance(value, list | tuple):
        return [without_secrets(item) for item in value]
    if not isinstance(value, str):
        return value
    secrets = (secret for name, secret in os.environ.items() if name.startswith(SECRET_PREFIX) and secret.strip())
    return None if SECRET_IN_TEXT.search(value) or any(secret in value for secret in secrets) else value
