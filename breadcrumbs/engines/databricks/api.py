"""Calls the two Databricks APIs that we use, statements and files, with the care that a network needs.

A slow statement is polled, a throttled request is sent again, and a truncated result is an error. A write whose answer
is lost is not sent again, since the API cannot tell a repeat. A statement may have 16 MiB. The API has no session, so a
`set` does not reach the next statement.
"""

import io
import json
import logging
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import requests
from databricks.sdk import WorkspaceClient
from databricks.sdk.errors import DatabricksError, NotFound, ResourceConflict, TooManyRequests

from breadcrumbs.declared.config import ProjectConfig
from breadcrumbs.engines.databricks.login import engine_error, sdk_client
from breadcrumbs.errors import EngineError, UsageError

log = logging.getLogger(__name__)

STATEMENTS = "/api/2.0/sql/statements/"
THROTTLED_TRIES = 20
LINK_TRIES = 3
LONGEST_PAUSE = 5.0  # seconds
LONGEST_STATEMENT = 16 * 2**20  # bytes

# Inside Dagster, resources/databricks.py puts dagster-databricks' client here, if that is installed.
make_client: Callable[[Mapping[str, Any]], WorkspaceClient] = sdk_client


class _SentOnce:
    """A request body that cannot be rewound, which is how the SDK is told not to send it again."""

    def __init__(self, body: Mapping[str, Any]) -> None:
        data = json.dumps(body).encode()
        self.len, self.read = len(data), io.BytesIO(data).read


class DatabricksApi:
    """A client of one Databricks workspace's statement and file APIs."""

    def __init__(self, project: ProjectConfig) -> None:
        target = self._target = project.connection
        kind, _, warehouse_id = str(target.get("http_path", "")).rstrip("/").rpartition("/")
        self.is_cluster = "sql/protocolv1/o/" in kind
        if not (self.is_cluster or kind.endswith(("/warehouses", "/endpoints"))):
            raise UsageError(
                f"The target '{project.target}' needs the http_path of a SQL warehouse, /sql/1.0/warehouses/<id>, "
                "or of a cluster, sql/protocolv1/o/<workspace>/<id>."
            )
        self._place = {"warehouse_id": warehouse_id, "catalog": target.get("catalog") or target.get("database")}
        with self._translating_errors():
            self.client = make_client(target)

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except (DatabricksError, requests.RequestException, TimeoutError, ValueError) as error:
            raise engine_error(self._target, error) from None

    def execute(self, sql: str, *, reads: bool) -> tuple[list[str], list[list[Any]]]:
        if (size := len(sql.encode())) > LONGEST_STATEMENT:
            raise EngineError(f"A statement of {size:,} bytes was not sent: a SQL warehouse takes at most 16 MiB.")
        with self._translating_errors():
            answer = self._finished(sql, reads, "INLINE")
            if reads and "inline byte limit" in _problem(answer).lower():
                answer = self._finished(sql, reads, "EXTERNAL_LINKS")
            if answer["status"]["state"] != "SUCCEEDED":
                raise EngineError(_problem(answer))
            manifest = answer.get("manifest") or {}
            rows = list(self._rows(answer))
        if manifest.get("truncated") or len(rows) != manifest.get("total_row_count", len(rows)):
            raise EngineError("Databricks returned only part of a result. Ask for fewer rows.")
        return [column["name"] for column in manifest.get("schema", {}).get("columns", ())], rows

    def _call(self, method: str, path: str = "", **arguments: Any) -> Any:
        headers = {"Accept": "application/json", "Content-Type": "application/json"}
        return self.client.api_client.do(method, STATEMENTS + path, headers=headers, **arguments)

    def _finished(self, sql: str, reads: bool, disposition: str) -> dict[str, Any]:
        body = {"statement": sql, "disposition": disposition, "format": "JSON_ARRAY", "wait_timeout": "5s"}
        body |= {"on_wait_timeout": "CONTINUE", **{name: value for name, value in self._place.items() if value}}
        # Sent from a thread, so that a run cancelled meanwhile still learns which statement to cancel.
        sender = ThreadPoolExecutor(1)
        sent = sender.submit(self._submit, body, reads)
        sender.shutdown(wait=False)
        try:
            answer, pause, told = sent.result(), 0.1, False
            while answer["status"]["state"] in ("PENDING", "RUNNING"):
                if answer["status"]["state"] == "PENDING" and not told:
                    log.info("Waiting for the SQL warehouse, which may be starting.")
                    told = True
                time.sleep(pause := min(pause * 1.5, LONGEST_PAUSE))
                answer = self._call("GET", answer["statement_id"])
            return answer
        except BaseException:  # Ctrl-C, or Dagster ending the run
            with suppress(OSError, EngineError):
                self.client.statement_execution.cancel_execution(sent.result(timeout=15)["statement_id"])
            raise

    def _submit(self, body: Mapping[str, Any], reads: bool) -> dict[str, Any]:
        if reads:
            return self._call("POST", body=body)
        # The API has no way to mark a repeat. Only a 429 proves that a write did not start, so only that is retried.
        for _ in range(THROTTLED_TRIES):
            try:
                return self._call("POST", data=_SentOnce(body))
            except TooManyRequests as error:
                time.sleep(min(error.retry_after_secs or 1, 60))
            except (requests.ConnectionError, requests.Timeout):
                raise EngineError(
                    "Databricks did not answer a write, which was not sent again in case it had arrived. "
                    "Run again: a load counts only once its ledger entry is there."
                ) from None
        raise EngineError("Databricks kept refusing the statement as one of too many. Run again later.")

    def _rows(self, answer: Mapping[str, Any]) -> Iterator[list[Any]]:
        chunk = answer.get("result") or {}
        while True:
            yield from chunk.get("data_array") or ()
            for link in chunk.get("external_links") or ():
                yield from self._follow(answer["statement_id"], link)
            following = (chunk.get("external_links") or [chunk])[-1].get("next_chunk_index")
            if following is None:
                return
            chunk = self._call("GET", f"{answer['statement_id']}/result/chunks/{following}")

    def _follow(self, statement_id: str, link: Mapping[str, Any]) -> list[list[Any]]:
        """Fetches a signed link, without our token, and never shows it. An expired one is asked for again."""
        for _ in range(LINK_TRIES):
            with suppress(requests.RequestException):
                response = requests.get(link["external_link"], headers=link.get("http_headers"), timeout=120)
                if response.ok:
                    return json.loads(response.content)
            link = self._call("GET", f"{statement_id}/result/chunks/{link['chunk_index']}")["external_links"][0]
        raise EngineError("A large result could not be fetched from the workspace's storage. Is a firewall in the way?")

    def upload(self, path: str, file: Path) -> None:
        with self._translating_errors(), file.open("rb") as contents:
            self.client.files.create_directory(path.rpartition("/")[0])
            self.client.files.upload(path, contents, overwrite=True)

    def create_empty(self, path: str) -> bool:
        """Says whether it was not there before."""
        with self._translating_errors(), suppress(ResourceConflict):
            self.client.files.create_directory(path.rpartition("/")[0])
            self.client.files.upload(path, io.BytesIO(), overwrite=False)
            return True
        return False

    def download(self, path: str, file: Path) -> bool:
        """Says whether there was such a file."""
        file.parent.mkdir(parents=True, exist_ok=True)
        with self._translating_errors(), suppress(NotFound):
            contents = self.client.files.download(path).contents
            assert contents
            with contents, file.open("wb") as copy:
                shutil.copyfileobj(contents, copy, 2**20)
            return True
        return False

    def delete(self, path: str) -> None:
        with self._translating_errors(), suppress(NotFound):
            self.client.files.delete(path)

    def delete_folder(self, path: str) -> None:
        with self._translating_errors(), suppress(NotFound):
            self.client.files.delete_directory(path)

    def has_folder(self, path: str) -> bool:
        with self._translating_errors(), suppress(NotFound):
            next(self.client.files.list_directory_contents(path, page_size=1), None)
            return True
        return False

    def files(self, folder: str) -> dict[str, list[int]]:
        """The size and modification time, in milliseconds, of each file below a folder."""
        found: dict[str, list[int]] = {}
        with self._translating_errors(), suppress(NotFound):
            for entry in self.client.files.list_directory_contents(folder):
                if entry.is_directory:
                    found |= {
                        f"{entry.name}/{name}": stamp for name, stamp in self.files(f"{folder}/{entry.name}").items()
                    }
                else:
                    found[str(entry.name)] = [entry.file_size or 0, entry.last_modified or 0]
        return found


def _problem(answer: Mapping[str, Any]) -> str:
    status = answer["status"]
    return (status.get("error") or {}).get("message") or f"The statement is {status['state'].lower()}."
