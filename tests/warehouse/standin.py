"""A stand-in for a Databricks workspace, on loopback: statements, files and OAuth, with faults to order."""

import json
import re
import threading
import time
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from breadcrumbs.errors import EngineError

TOKEN, CLIENT_SECRET = "test-token-not-real", "dose-test-secret-not-real"  # without `dose`, dbt tries Azure first
CHUNK_ROWS = 3


class Workspace:
    def __init__(self, engine, folder):
        """`engine` takes SQL and gives names and rows."""
        self.engine, self.folder = engine, folder
        self.statements, self.executed, self.cancelled, self.downloads = {}, [], [], []
        self.faults = []  # (a pattern for the statement, what goes wrong), each used once
        self.cold_polls, self.inline_rows, self.expired_links = 0, 10**6, 0

    def target(self, **login):
        place = {"type": "databricks", "host": self.url, "http_path": "/sql/1.0/warehouses/abc123"}
        return {**place, "catalog": "spark_catalog", "schema": "default", **(login or {"token": TOKEN})}

    def answer(self, method, path, headers, body):
        if path == "/.well-known/databricks-config":
            return 200, {"oidc_endpoint": f"{self.url}/oidc"}
        if path.startswith("/oidc/"):
            urls = {"authorization_endpoint": f"{self.url}/oidc/authorize", "token_endpoint": f"{self.url}/oidc/token"}
            granted = {"access_token": TOKEN, "token_type": "Bearer", "expires_in": 3600}
            return 200, granted if method == "POST" else urls
        if path.startswith("/storage/"):
            self.downloads.append(headers)
            self.expired_links -= 1
            _, _, statement, index = path.split("/")
            return (403, {}) if self.expired_links >= 0 else (200, self._chunks(statement)[int(index)])
        if headers.get("Authorization") != f"Bearer {TOKEN}":
            return 401, {"error_code": "UNAUTHENTICATED", "message": f"Bad {headers.get('Authorization')}"}
        if match := re.fullmatch(r"/api/2.0/fs/(files|directories)(/Volumes/.*)", path):
            return self._files(method, match[1], self.folder / match[2][1:], body)
        if not path.startswith("/api/2.0/sql/"):  # later SDKs first ask for signed links, and then do without
            return 404, {"error_code": "ENDPOINT_NOT_FOUND", "message": "No such API"}
        statement, *rest = path.removeprefix("/api/2.0/sql/statements/").split("/")
        if not statement:
            return self._submit(json.loads(body))
        if rest == ["cancel"]:
            self.cancelled.append(statement)
            return 200, {}
        return 200, self._chunk(statement, int(rest[-1])) if rest else self._status(statement)

    def _submit(self, request):
        assert request["warehouse_id"] == "abc123" and request["wait_timeout"] in ("0s", "5s")
        found = next((fault for fault in self.faults if re.search(fault[0], request["statement"])), None)
        fault = self.faults.pop(self.faults.index(found))[1] if found else None
        if fault == "throttled":
            return 429, {"error_code": "REQUEST_LIMIT_EXCEEDED", "message": "Too many requests"}
        statement = uuid.uuid4().hex
        self.statements[statement] = {**request, "polls": self.cold_polls, "fault": fault}
        self.cold_polls = 0
        status = self._status(statement)
        if fault == "unavailable":
            return 503, {"error_code": "TEMPORARILY_UNAVAILABLE", "message": "Try again"}
        return (None, None) if fault == "answer lost" else (200, status)

    def _status(self, statement):
        state = self.statements[statement]
        state["polls"] -= 1
        if state["polls"] >= 0:
            return {"statement_id": statement, "status": {"state": "PENDING"}}
        try:
            if "rows" not in state:
                self.executed.append(state["statement"])
                state["names"], rows = self.engine(state["statement"].replace("`/Volumes/", f"`{self.folder}/Volumes/"))
                state["rows"] = [[None if value is None else str(value) for value in row] for row in rows]
            if state["disposition"] == "INLINE" and len(state["rows"]) > self.inline_rows:
                raise EngineError("Inline byte limit exceeded. Please execute the statement with EXTERNAL_LINKS.")
        except EngineError as error:
            return {"statement_id": statement, "status": {"state": "FAILED", "error": {"message": str(error)}}}
        manifest = {
            "schema": {"columns": [{"name": name} for name in state["names"]]},
            "total_row_count": len(state["rows"]),
            "truncated": state["fault"] == "truncated",
        }
        done = {"statement_id": statement, "status": {"state": "SUCCEEDED"}}
        return {**done, "manifest": manifest, "result": self._chunk(statement, 0)}

    def _chunks(self, statement):
        rows = self.statements[statement]["rows"]
        return [rows[start : start + CHUNK_ROWS] for start in range(0, len(rows), CHUNK_ROWS)] or [[]]

    def _chunk(self, statement, index):
        chunks = self._chunks(statement)
        place = {"chunk_index": index, **({"next_chunk_index": index + 1} if index + 1 < len(chunks) else {})}
        if self.statements[statement]["disposition"] == "INLINE":
            return {**place, "data_array": chunks[index]}
        link = {"external_link": f"{self.url}/storage/{statement}/{index}", "http_headers": {"X-Key": "k"}}
        return {"external_links": [{**place, **link}]}

    def _files(self, method, kind, path, body):
        if method == "PUT":
            path.mkdir(parents=True, exist_ok=True) if kind == "directories" else path.write_bytes(body)
        elif not path.exists():
            return 404, {"error_code": "NOT_FOUND", "message": "No such path"}
        elif method == "DELETE":
            path.rmdir() if kind == "directories" else path.unlink()
        elif kind == "files":
            return 200, path.read_bytes()
        else:
            return 200, {"contents": [_entry(child) for child in path.iterdir()]}
        return 200, {}


def _entry(path):
    stat = path.stat()
    size = {"file_size": stat.st_size, "last_modified": stat.st_mtime_ns // 10**6}
    return {"name": path.name, "is_directory": path.is_dir(), **size}


def on_spark(spark):
    """Runs Databricks' SQL on Spark with Delta, leaving out the statements that only Unity Catalog has."""
    lock = threading.Lock()

    def engine(sql):
        sql = re.sub(r"^\s*/\*.*?\*/", "", sql, flags=re.S).strip()
        with lock:
            if not re.match(r"create volume|use catalog", sql, re.I) and "information_schema" not in sql:
                return spark._send(sql)
        return [], []

    return engine


class Handler(BaseHTTPRequestHandler):
    def handle_any(self):
        body = self.rfile.read(int(self.headers.get("Content-Length") or 0))
        status, answer = self.server.workspace.answer(
            self.command, unquote(urlsplit(self.path).path), self.headers, body
        )
        if status is None:
            return
        data = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.send_header("Content-Type", "application/json")
        self.send_header("Last-Modified", self.date_time_string(time.time()))
        self.send_header("Retry-After", "0")
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PUT = do_DELETE = handle_any

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(engine, folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.workspace = Workspace(engine, folder)
        server.workspace.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.workspace
        finally:
            server.shutdown()
