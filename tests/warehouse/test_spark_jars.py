"""Which jars `breadcrumbs spark` gives its server."""

from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from breadcrumbs.engines.spark import jars
from tests.support import Folder


@pytest.mark.parametrize("with_delta", [False, True])
def test_the_server_gets_hives_jar_or_says_how_to(tmp_path, monkeypatch, with_delta):
    started = []
    server = nullcontext(SimpleNamespace(wait=lambda: 0))
    monkeypatch.setattr("breadcrumb_assets.cli.engines.local_server", lambda *given: started.append(given) or server)
    monkeypatch.setattr("breadcrumb_assets.cli.engines.missing", lambda: None)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setenv("PATH", "")
    folder = Folder.new(tmp_path, {"mine/delta-spark.jar": ""})
    options = ["--jars", tmp_path / "mine"] if with_delta else []
    assert "`mvn` was not found" in folder.cli("spark", *options, expect=1).err
    folder.write({f".breadcrumbs/spark/jars/{jars.HIVE}/{jars.HIVE}.jar": ""})
    folder.cli("spark", *options)
    [(_, _, settings)] = started
    assert jars.HIVE in settings["spark.driver.extraClassPath"]
    assert ("spark.sql.extensions" in settings) == with_delta
