"""The real SDK against the stand-in, which here answers every statement with the numbers 0 to 7."""

import os
import signal
import threading

import pytest

from breadcrumbs import deliveries
from breadcrumbs.conformance.sandbox import Sandbox
from breadcrumbs.deliveries.files.remote import remote_at
from breadcrumbs.engines.databricks import api as databricks_api
from breadcrumbs.errors import BreadcrumbsError, EngineError, UsageError
from tests.history.support import make_project, open_box
from tests.warehouse import standin

NUMBERS = (["n"], [[str(n)] for n in range(8)])


@pytest.fixture
def server(tmp_path):
    with standin.serving(lambda sql: NUMBERS, tmp_path / "volumes") as workspace:
        yield workspace


@pytest.fixture
def api(server, tmp_path):
    return databricks_api.DatabricksApi(make_project(tmp_path, server.target()))


def test_a_cold_warehouse_is_waited_for_and_every_chunk_is_read(server, api):
    server.cold_polls = 2
    assert api.execute("select", reads=True) == NUMBERS and server.executed == ["select"]


def test_a_large_result_comes_by_links_without_the_token_even_if_one_expires(server, api):
    server.inline_rows, server.expired_links = 5, 1
    assert api.execute("select", reads=True) == NUMBERS
    assert [(sent.get("Authorization"), sent["X-Key"]) for sent in server.downloads] == [(None, "k")] * 4


def test_a_truncated_result_is_an_error(server, api):
    server.faults = [("select", "truncated")]
    with pytest.raises(EngineError, match="only part"):
        api.execute("select", reads=True)


@pytest.mark.parametrize(("reads", "fault"), [(True, "answer lost"), (False, "throttled")])
def test_what_is_safe_to_send_again_is_sent_again(server, api, reads, fault):
    server.faults = [("", fault)]
    assert api.execute("statement", reads=reads) == NUMBERS and len(server.executed) == 1 + reads


@pytest.mark.parametrize("fault", ["answer lost", "unavailable"])
def test_a_write_that_may_have_arrived_is_never_sent_again(server, api, fault):
    server.faults = [("insert", fault)]
    with pytest.raises(EngineError, match="Databricks"):
        api.execute("insert", reads=False)
    assert server.executed == ["insert"]


def test_an_interrupted_run_cancels_its_statement(server, api, request):
    # A job in the background starts with this signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    server.cold_polls = 10**6
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        api.execute("insert", reads=False)
    assert server.cancelled == list(server.statements) != []


def test_a_warehouse_in_another_time_zone_is_refused(server, tmp_path):
    server.engine = lambda sql: (["zone"], [["Asia/Tokyo"]])
    with pytest.raises(UsageError, match="Asia/Tokyo"), make_project(tmp_path, server.target()).warehouse():
        pass


def test_a_volume_can_be_the_landing_folder(server, tmp_path):
    project = make_project(tmp_path / "project", server.target(), landing="/Volumes/c/s/v/landing")
    (parts := tmp_path / "parts").mkdir()
    (server.folder / "Volumes/c/s/v").mkdir(parents=True)
    (parts / "a.csv").write_text("k,v\na,1")
    with open_box(tmp_path / "history") as local:  # history on DuckDB, so that this needs no Spark
        box = Sandbox(project, local.warehouse).declare()
        box.deliver(1, parts, rows=1)
        remote = server.folder / "Volumes/c/s/v/landing/src.item"
        (remote / "2025-01-02.csv").write_text("k,v\na,2")
        assert [(done.tag, len(done.files)) for done in box.load_pending()] == [(box.tag(1), 2), (box.tag(2), 1)]
        assert deliveries.pending(project, local.warehouse) == []
        (remote / "2025-01-02.csv").write_text("k,v\na,30")
        assert [done.tag for done in box.load_pending()] == [box.tag(2, 2)] and box.rows() == [("a", "30")]


def test_a_mistyped_volume_is_an_error_and_a_new_folder_is_empty(server, tmp_path):
    project = make_project(tmp_path / "project", server.target())
    (server.folder / "Volumes/c/s/v").mkdir(parents=True)
    assert remote_at(project, "/Volumes/c/s/v/landing").files("src.item") == {}
    with pytest.raises(BreadcrumbsError, match="no volume /Volumes/c/s/typo"):
        remote_at(project, "/Volumes/c/s/typo/landing").files("src.item")
