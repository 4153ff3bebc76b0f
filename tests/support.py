"""A dbt project on disk, and the ways in which a user drives it."""

import json
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import yaml
from click.testing import CliRunner

from breadcrumb_assets.cli.main import main
from breadcrumbs.project import Project
from breadcrumbs.sql.text import Relation
from breadcrumbs.state.catalog.shared_capsules import make_inline
from tests.warm_dbt import plain_dbt

ROOT = Path(__file__).parents[1]


@dataclass
class Said:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Folder:
    def __init__(self, directory, target=None):
        self.dir = Path(directory)
        self.target = target

    @classmethod
    def new(cls, directory, files, connection=None, **dbt_project):
        """`files` are by path: text, or else data that is written as YAML."""
        output = connection or {"type": "duckdb", "path": "warehouse.duckdb", "threads": 2}
        folder = cls(directory)
        folder.write(
            {
                "dbt_project.yml": {"name": "shop", "version": "2.1", "profile": "shop", **dbt_project},
                "profiles.yml": {"shop": {"target": "dev", "outputs": {"dev": output}}},
                **files,
            }
        )
        return folder

    def write(self, files):
        for name, content in files.items():
            path = self.dir / name
            path.parent.mkdir(parents=True, exist_ok=True)
            text = (
                textwrap.dedent(content).lstrip("\n")
                if isinstance(content, str)
                else yaml.safe_dump(content, sort_keys=False)
            )
            path.write_text(text, encoding="utf-8")

    def edit(self, name, old, new):
        text = (self.dir / name).read_text()
        assert old in text
        (self.dir / name).write_text(text.replace(old, new))

    @property
    def project(self):
        return Project(self.dir, self.target)

    def cli(self, *arguments, expect=0):
        """In this process, which spares each call the import of Dagster."""
        place = ["--project", str(self.dir), *(["--target", self.target] if self.target else [])]
        result = CliRunner().invoke(main, [*map(str, arguments), *place], catch_exceptions=False)
        assert expect is None or result.exit_code == expect, result.output[-2500:]
        return Said(result.exit_code, result.stdout, result.stderr)

    def in_own_process(self, *arguments):
        command = [Path(sys.executable).with_name("breadcrumbs"), *arguments, "--project", self.dir]
        return subprocess.run(command, capture_output=True, text=True, check=True)

    def json(self, *arguments, expect=0):
        return self.cli(*arguments, "--json", expect=expect).json

    def run(self, *arguments, expect=0):
        """Each model's action."""
        return {model["name"]: model["action"] for model in self.json("run", *arguments, expect=expect)["models"]}

    def deliver(self, dataset, date, text):
        self.write({"outbox/file.csv": text})
        self.cli("deliver", dataset, self.dir / "outbox/file.csv", "--date", date)

    def dbt(self, *arguments, expect=0):
        code, printed = plain_dbt(self.dir, *arguments)
        assert code == expect, printed
        return printed

    def rows(self, sql):
        with self.project.warehouse(read_only=True) as warehouse:
            return [tuple(row.values()) for row in warehouse.query(sql)]

    def value(self, sql):
        [(value,)] = self.rows(sql)
        return value

    def execute(self, *statements):
        with self.project.warehouse() as warehouse:
            for statement in statements:
                warehouse.execute(statement)

    def tamper(self, table, assignments):
        """Edits a model's rows by hand. With shared capsules its name is a view, so it is made a table first."""
        with self.project.warehouse() as warehouse:
            make_inline(warehouse, Relation(*table.split(".")))
            warehouse.execute(f"update {table} set {assignments}")

    def columns(self, table):
        return [row[0] for row in self.rows(f"describe {table}")]


def contract(name, columns, key, **terms):
    """A source table's entry. `columns` are types by name."""
    meta = {"breadcrumbs": {"key": key, "max_deleted": 1, "max_quarantined": 1, **terms}}
    declared = [
        {"name": column, **(kind if isinstance(kind, dict) else {"data_type": kind})}
        for column, kind in columns.items()
    ]
    return {"name": name, "config": {"meta": meta}, "columns": declared}
