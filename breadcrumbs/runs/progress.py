"""Passes a build's log and finished records to whoever follows it, through a folder that dbt reaches too."""

import base64
import pickle
from pathlib import Path
from weakref import WeakKeyDictionary

from breadcrumbs.errors import BreadcrumbsError
from breadcrumbs.runs.request import Request
from breadcrumbs.runs.session import Session
from breadcrumbs.state.ledger.builds import Record

News = str | list[Record]  # a line of dbt's log, or entries that the ledger has gained
MESSAGES, STOP = "messages", "stop"

_sent: WeakKeyDictionary[Session, dict[str, Record]] = WeakKeyDictionary()


def send(request: Request, news: News) -> None:
    """Raises once the follower has asked the build to stop."""
    if request.progress is None:
        return
    with Path(request.progress, MESSAGES).open("ab", buffering=0) as file:
        file.write(base64.b64encode(pickle.dumps(news)) + b"\n")
    if Path(request.progress, STOP).exists():
        raise BreadcrumbsError("The run was cancelled.")


def send_records(session: Session) -> None:
    """Sends those not sent yet. They are saved first, so that nobody is told what the ledger does not say."""
    if session.request.progress is None:
        return
    session.save()
    sent = _sent.setdefault(session, {})
    new = [record for record in session.builds if sent.get(record.key) is not record]
    sent.update((record.key, record) for record in new)
    send(session.request, new)


class Follower:
    """Reads what a build sends. The folder must be private to this user."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._offset = 0
        (folder / MESSAGES).touch()

    def news(self) -> list[News]:
        with (self.folder / MESSAGES).open("rb") as file:
            file.seek(self._offset)
            lines = [line for line in file if line.endswith(b"\n")]
        self._offset += sum(map(len, lines))
        return [pickle.loads(base64.b64decode(line)) for line in lines]

    def ask_to_stop(self) -> None:
        (self.folder / STOP).touch()
