"""Each kind of login and of compute. Nothing here can reach past the stand-in on loopback."""

import logging
import os
import socket
from types import SimpleNamespace

import pytest
from databricks.sdk.core import Config

from breadcrumbs.engines.databricks import api
from breadcrumbs.errors import EngineError, UsageError
from tests.history.support import make_project
from tests.warehouse import standin

ANSWER = (["zone"], [["UTC"]])


@pytest.fixture
def server(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("DATABRICKS_", "ARM_", "GOOGLE_"))]:
        monkeypatch.delenv(name)
    look_up = socket.getaddrinfo

    def only_loopback(host, *arguments, **named):
        if host != "127.0.0.1":
            pytest.fail(f"A login looked for {host}")
        return look_up(host, *arguments, **named)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    monkeypatch.setattr("webbrowser.open_new", lambda url: pytest.fail("A login opened a browser"))
    with standin.serving(lambda sql: ANSWER, tmp_path / "volumes") as workspace:
        workspace.ask = lambda **login: api.DatabricksApi(make_project(tmp_path, workspace.target(**login))).execute(
            "select", reads=True
        )
        yield workspace


@pytest.mark.parametrize("through_dagster", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_token_and_a_service_principal_work_and_are_never_shown(server, caplog, monkeypatch, through_dagster):
    if through_dagster:
        pytest.importorskip("dagster_databricks")
        from breadcrumb_resources.databricks import workspace_client

        monkeypatch.setattr(api, "make_client", workspace_client)
    caplog.set_level(logging.DEBUG)
    principal = {"client_id": "me", "client_secret": standin.CLIENT_SECRET}
    assert server.ask() == server.ask(auth_type="oauth", **principal) == ANSWER
    assert standin.TOKEN not in caplog.text and standin.CLIENT_SECRET not in caplog.text
    with pytest.raises(EngineError, match=r"Bad Bearer \*\*\*"):
        server.ask(token="wrong-token")
    with pytest.raises(UsageError, match="auth_type: oauth"):
        server.ask(**principal)


@pytest.mark.parametrize(
    ("login", "strategy"),
    [({}, "external-browser"), ({"azure_client_id": "me", "azure_client_secret": "hush"}, "azure-client-secret")],
)
def test_other_logins_are_those_that_dbt_chooses(server, monkeypatch, login, strategy):
    asked = []

    def granted(**settings):
        asked.append(settings["auth_type"])
        return Config(host=server.url, token=standin.TOKEN, auth_type="pat")

    monkeypatch.setattr("dbt.adapters.databricks.credentials.Config", granted)
    assert server.ask(auth_type="oauth", **login) == ANSWER and asked == [strategy]


def test_a_refused_login_is_told_without_its_secret(server, monkeypatch):
    def refused(**settings):
        raise ValueError(f"refused {settings}")

    monkeypatch.setattr("dbt.adapters.databricks.credentials.Config", refused)
    with pytest.raises(EngineError, match="refused") as raised:
        server.ask(auth_type="oauth", azure_client_id="me", azure_client_secret="hush")
    assert "hush" not in str(raised.value)


def test_a_cluster_is_reached_through_the_connector_with_the_same_login(server, tmp_path, monkeypatch):
    from databricks.sql.exc import ServerOperationError

    opened, closed = [], []

    def execute(sql):
        if "absent" in sql:
            raise ServerOperationError(f"[TABLE_OR_VIEW_NOT_FOUND] for {standin.TOKEN}")

    def connect(**arguments):
        opened.append(arguments)
        cursor = SimpleNamespace(execute=execute, description=[("zone",)], fetchall=lambda: [("UTC",)], close=list)
        return SimpleNamespace(cursor=lambda: cursor, close=lambda: closed.append(True))

    monkeypatch.setattr("databricks.sql.connect", connect)
    target = {**server.target(), "http_path": "sql/protocolv1/o/123/0101-abc"}
    with make_project(tmp_path, target).warehouse() as warehouse:
        assert warehouse.run("show zones") == [{"zone": "UTC"}]
        with pytest.raises(EngineError, match=r"NOT_FOUND\] for \*\*\*"):
            warehouse.run("drop table absent")
    [arguments] = opened
    assert arguments["credentials_provider"]()() == {"Authorization": f"Bearer {standin.TOKEN}"}
    assert arguments["session_configuration"]["spark.sql.session.timeZone"] == "UTC"
    assert closed and not server.executed
