"""Passes the records that the hook adds inside dbt to the release that started it, through a file."""

import base64
import pickle
from pathlib import Path

from breadcrumbs.runs.session import Session
from breadcrumbs.state.ledger.builds import Record


def send_records(session: Session) -> None:
    """Sends those not sent yet. They are saved first, so that nobody is told what the ledger does not say."""
    if session.request.progress:
        session.save()
        with Path(session.request.progress).open("ab", buffering=0) as file:
            file.write(base64.b64encode(pickle.dumps(session.builds.news())) + b"\n")


class Follower:
    """Reads what the hook sends. The file's folder must be private to this user."""

    def __init__(self, path: Path) -> None:
        self.path, self._offset = path, 0
        path.touch()

    def news(self) -> list[Record]:
        with self.path.open("rb") as file:
            file.seek(self._offset)
            lines = [line for line in file if line.endswith(b"\n")]
        self._offset += sum(map(len, lines))
        return [record for line in lines for record in pickle.loads(base64.b64decode(line))]
