"""Edits a generated project step by step, and holds each `run` against what plain dbt builds from clean."""

import json
import os
import shutil
from collections import Counter
from dataclasses import dataclass
from unittest import mock

import duckdb

from tests.support import Folder


@dataclass(frozen=True)
class Step:
    edits: list[str]
    stale: list[str]  # models whose columns or rows are not plain dbt's
    needless: list[str]  # models that were built, though no edit reached them
    errors: list[str]
    misjudged: list[str]  # tests whose verdict or count is not plain dbt's

    @property
    def faults(self):
        found = {"stale": self.stale, "built without cause": self.needless, "errors": self.errors}
        found["other verdicts"] = self.misjudged
        return [
            f"after {', '.join(self.edits) or 'the first run'}: {kind}: {what}" for kind, what in found.items() if what
        ]


class Oracle:
    def __init__(self, generated, home, storage="shared"):
        self.generated = generated
        self.ours, self.plain = Folder(home / "ours"), Folder(home / "plain")
        self._files, self._statements, self._delivered = {}, [], None
        self.ours.write({"breadcrumbs.yml": {"settle_seconds": 0, "capsule_storage": storage}})
        _install_package(self.ours)

    def play(self, series):
        """Yields the first run, and then a step for each list of edits."""
        for edits in [[], *series]:
            touched, deliveries = set(), {self.generated.day: self.generated.sales_file()}
            for kind in edits:
                touched |= self.generated.edits[kind]()
                deliveries[self.generated.day] = self.generated.sales_file()
            yield self.step(edits, self.generated.downstream(touched) if edits else None, deliveries)

    def step(self, edits, may_build, deliveries):
        with mock.patch.dict(os.environ, self.generated.environment()):
            self._update_ours(deliveries)
            report = self.ours.json("run", expect=None)
            tests = self.ours.json("status", expect=None).get("tests", ())
            places = self._build_plain()
        expected, found = contents(self.plain, places), contents(self.ours, places)
        built = {model["name"] for model in report.get("models", ()) if model["action"] != "skipped"}
        return Step(
            edits,
            stale=sorted(name for name in places if found[name] != expected[name]),
            needless=[] if may_build is None else sorted(built - may_build),
            errors=report["errors"] if "models" in report else [str(report)],
            misjudged=misjudged(tests, self.plain),
        )

    def _update_ours(self, deliveries):
        """Writes only what differs, as a person would."""
        files, statements = self.generated.files(), self.generated.raw_statements()
        for name in self._files.keys() - files.keys():
            (self.ours.dir / name).unlink()
        self.ours.write({name: content for name, content in files.items() if self._files.get(name) != content})
        self.ours.execute(*(sql for sql in statements if sql not in self._statements))
        for day, text in deliveries.items():
            if self._delivered is None or day > self._delivered:
                self.ours.write({f"landing/erp.sales/{day}.csv": text})
        self._files, self._statements, self._delivered = files, statements, self.generated.day

    def _build_plain(self):
        """Returns where dbt put each model and seed."""
        shutil.rmtree(self.plain.dir, ignore_errors=True)
        self.plain.write({**self.generated.files(), "sales.csv": self.generated.sales_file()})
        _install_package(self.plain)
        with duckdb.connect(self.plain.dir / "warehouse.duckdb") as connection:
            connection.execute(";".join([*self.generated.raw_statements(), "create schema erp"]))
            connection.execute("create table erp.sales (id integer, amount integer, note varchar)")
            connection.execute("insert into erp.sales from read_csv(?)", [str(self.plain.dir / "sales.csv")])
        self.plain.dbt("build", "--quiet")
        nodes = json.loads((self.plain.dir / "target/manifest.json").read_bytes())["nodes"].values()
        return {node["name"]: node["relation_name"] for node in nodes if node["relation_name"]}


def misjudged(tests, plain):
    """Compares what `status` says of each test with plain dbt's last build. One that dbt held back has no verdict."""
    results = json.loads((plain.dir / "target/run_results.json").read_bytes())["results"]
    ours = {test["name"]: (test["status"], test["failures"]) for test in tests}
    run = (one for one in results if one["unique_id"].startswith("test.") and one["status"] != "skipped")
    theirs = {one["unique_id"].split(".")[2]: (one["status"], one["failures"]) for one in run}
    return [f"{name}: {ours.get(name)}, not {verdict}" for name, verdict in theirs.items() if ours.get(name) != verdict]


def _install_package(folder):
    """Links it as `dbt deps` does."""
    (folder.dir / "dbt_packages").mkdir()
    (folder.dir / "dbt_packages/kit").symlink_to(folder.dir / "kit")


def contents(folder, places):
    """Each relation's columns with their types, and its rows, without the capsule. Or the error on reading it."""
    found = {}
    with duckdb.connect(folder.dir / "warehouse.duckdb", read_only=True) as connection:
        for name, relation in places.items():
            try:
                rows = connection.sql(f"select columns(lambda name: name != 'trace') from {relation}")
                found[name] = rows.columns, list(map(str, rows.types)), Counter(rows.fetchall())
            except duckdb.Error as error:
                found[name] = f"{folder.dir.name}: {error}"
    return found
