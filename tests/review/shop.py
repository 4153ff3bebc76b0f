"""An ordinary project in a subfolder of its repository, and plain dbt's word on what a change to it does."""

import shutil
import subprocess
from collections import Counter
from contextlib import closing
from decimal import Decimal

import duckdb
import yaml

from tests.support import Folder

TABLES = """
create schema raw;
create table raw.orders (id int, customer int, country text, amount numeric(10, 2), synced_at timestamp);
insert into raw.orders
select n, n % 4, (array['NO', 'SE', 'DK'])[n % 3 + 1], nullif(n, 7) * 10.5, timestamp '2025-01-01'
from generate_series(1, 12) as s(n);
create table raw.customers (id int, email text, credit int);
insert into raw.customers select n, 'zq' || n || '@x', 7700 + n from generate_series(0, 3) as s(n)"""
LOADER = (
    "update raw.orders set amount = amount + 100 where id = 2",  # which the incremental model misses
    "update raw.customers set credit = credit + 5 where id = 2",
)
KEYS = {
    "stg_orders": "id",
    "priced": "id",
    "revenue": "country",
    "overview": "country",
    "people": "id",
    "history": "id",
    "repeats": "customer",
    "rates": "country",
    "units": "country",
    "trimmed": "id",
}
PII = {"config": {"meta": {"pii": True}}}


def unique(model, column, **more):
    return {"name": model, "columns": [{"name": column, "data_tests": ["unique"]}], **more}


def report(name, model, reader, *columns):
    uses = {"columns": [f"{model}.{column}" for column in columns], "consumers": [{"name": reader}]}
    about = {"name": name, "type": "dashboard", "owner": {"name": "Finance"}, "depends_on": [f"ref('{model}')"]}
    return about | {"config": {"meta": {"breadcrumbs": uses}}}


CUSTOMERS = {"name": "customers", "config": {"meta": {"breadcrumbs": {"track": False}}}}
FILES = {
    "../.gitignore": "*.duckdb\ntarget\nlogs\ndbt_packages\n.user.yml\n",
    "../common/dbt_project.yml": {"name": "common", "version": "1.0"},
    "../common/macros/fee.sql": "{% macro fee() %}2{% endmacro %}",
    "packages.yml": {"packages": [{"local": "../common"}]},
    "breadcrumbs.yml": {"track": True},
    "macros/net.sql": "{% macro net(amount) %}({{ amount }} - 1){% endmacro %}",
    "seeds/rates.csv": "country,rate\nNO,2\nSE,3\nDK,4\n",
    "models/sources.yml": {
        "sources": [
            {
                "name": "raw",
                "tables": [
                    {"name": "orders"},
                    CUSTOMERS | {"columns": [{"name": n, **PII} for n in ("email", "credit")]},
                ],
            }
        ]
    },
    "models/models.yml": {
        "seeds": [unique("rates", "country")],
        "models": [unique(name, KEYS[name]) for name in ("stg_orders", "priced", "overview", "people", "trimmed")],
        "exposures": [report("board", "overview", "CFO", "revenue"), report("stock", "overview", "Buyer", "orders")],
    },
    "models/stg_orders.sql": "{{ config(materialized='view') }} select * from {{ source('raw', 'orders') }}",
    "models/large.sql": "{{ config(materialized='ephemeral') }} select * from {{ ref('stg_orders') }} where id > 1",
    "models/priced.sql": """
        select o.id, o.customer, o.country, {{ net('o.amount') }} * r.rate as amount, {{ common.fee() }} as fee
        from {{ ref('large') }} as o join {{ ref('rates') }} as r on r.country = o.country
        where o.id <= {{ var('last_id') }}""",
    "models/revenue.sql": """
        select country, sum(amount) as revenue, count(*) as orders from {{ ref('priced') }} group by 1""",
    "models/units.sql": "select country, count(*) as units from {{ ref('priced') }} group by 1",
    "models/overview.sql": "{{ config(materialized='view') }} select * from {{ ref('revenue') }}",
    "models/keyless.sql": "select country, fee from {{ ref('priced') }}",
    "models/repeats.sql": "{{ config(unique_key='customer') }} select customer, amount from {{ ref('priced') }}",
    "models/people.sql": "select id, email, credit from {{ source('raw', 'customers') }}",
    "models/trimmed.sql": """
        {{ config(post_hook="delete from {{ this }} where id = 1") }} select id from {{ source('raw', 'orders') }}""",
    "models/history.sql": """
        {{ config(materialized='incremental', unique_key='id') }}
        select id, amount, synced_at from {{ ref('stg_orders') }}
        {% if is_incremental() %} where synced_at > (select max(synced_at) from {{ this }}) {% endif %}""",
    "models/stamped.sql": "select 1 as id, '{{ run_started_at }}' as at",
    "snapshots/versions.sql": """
        {% snapshot versions %} {{ config(unique_key='id', strategy='check', check_cols=['country']) }}
        select id, country from {{ source('raw', 'orders') }} {% endsnapshot %}""",
    "tests/no_large_revenue.sql": "select * from {{ ref('revenue') }} where revenue > 3000",
}
UNSTEADY = ("stamped", "versions")


class Shop(Folder):
    connection = None  # of PostgreSQL

    @classmethod
    def built(cls, root, new_database=None, *, closed=True):
        """Builds and closes it. The loader then moves its data, and it is built again and committed."""
        connection = new_database and new_database()
        settings = {"models": {"+materialized": "table"}, "vars": {"last_id": 11}}
        shop = cls.new(root / "repository/dbt", FILES, connection, **settings)
        shop.connection, shop.new_database = connection, new_database
        shop.plain_sql(TABLES, "create schema audit; create table audit.log (name text)")
        shop.link_package()
        if closed:
            shop.cli("close", "september")
        shop.plain_sql(*LOADER)
        shop.run()
        shop.git("init", "-q", "-b", "main", "..")
        shop.commit()
        return shop

    def link_package(self):
        (self.dir / "dbt_packages").mkdir(exist_ok=True)
        (self.dir / "dbt_packages/common").symlink_to(self.dir.parent / "common")

    def git(self, *arguments):
        command = ["git", "-c", "user.name=A", "-c", "user.email=a@example.com", *arguments]
        return subprocess.run(command, cwd=self.dir, check=True, capture_output=True, text=True).stdout

    def commit(self):
        self.git("add", "..")
        self.git("commit", "-q", "-m", "Change")

    def undo_edits(self):
        self.git("checkout", "-q", "--", "..")
        self.git("clean", "-qfd", "..")

    def review(self, *arguments, expect=1):
        found = self.json("review", *arguments, expect=expect)
        return found | {"by_name": {model["name"]: model for model in found["models"]}}

    def plain_sql(self, *statements):
        """Gives the names and rows of the last, over a connection that is none of the product's."""
        if self.connection:
            import psycopg

            login = {name: self.connection[name] for name in ("host", "port", "user", "password", "dbname")}
            opened = psycopg.connect(**login, autocommit=True)
        else:
            opened = duckdb.connect(self.dir / "warehouse.duckdb")
        with closing(opened):
            for statement in statements:
                cursor = opened.execute(statement)
            return cursor.description and ([column[0] for column in cursor.description], cursor.fetchall())

    def state(self):
        """Gives all that a review must leave alone: every table, ledger included, every grant, file and git's own."""
        ours = "not in ('information_schema', 'pg_catalog')"
        _, tables = self.plain_sql(
            f"select table_schema, table_name from information_schema.tables where table_schema {ours}"
        )
        each = (f"""select '{s}.{t}', cast(t as text) from "{s}"."{t}" as t""" for s, t in tables)
        found = {"tables": sorted(tables), "rows": sorted(self.plain_sql(" union all ".join(each))[1])}
        found["schemas"] = sorted(
            self.plain_sql("select schema_name from information_schema.schemata where schema_name not like 'pg_t%'")[1]
        )
        if self.connection:
            found["grants"] = sorted(
                self.plain_sql("select relname, cast(relacl as text) from pg_class where relacl is not null")[1]
            )
        files = (path for path in self.dir.parent.rglob("*") if path.is_file() and ".breadcrumbs" not in path.parts)
        return found | {path: path.read_bytes() for path in files if ".duckdb" not in path.name}

    def by_plain_dbt(self, root, loaded=LOADER):
        """Builds the files as they are now from nothing, without us. Gives each table's names and rows."""
        left_out = shutil.ignore_patterns(".*", "*.duckdb", "breadcrumbs.yml", "dbt_packages")
        shutil.copytree(self.dir.parent, root, ignore=left_out)
        plain = Shop(root / "dbt")
        if self.connection:
            plain.connection = self.new_database()
            plain.write({"profiles.yml": {"shop": {"target": "dev", "outputs": {"dev": plain.connection}}}})
        plain.link_package()
        plain.plain_sql(TABLES, *loaded)
        plain.dbt("build", "--exclude", "resource_type:test")
        listed = (
            "select table_schema, table_name from information_schema.tables where table_schema in ('main', 'public')"
        )
        tables = [(schema, name) for schema, name in plain.plain_sql(listed)[1] if name not in UNSTEADY]
        return {name: plain.plain_sql(f"select * from {schema}.{name}") for schema, name in tables}


def _kind(value):
    return value.as_tuple().exponent if isinstance(value, Decimal) else type(value)


def expected(name, before, after):
    """Works out one model's verdict, counts and columns, row by row."""
    old, new = ([dict(zip(side[0], row, strict=True)) for row in side[1]] if side else [] for side in (before, after))
    names = [set(side[0]) if side else set() for side in (before, after)]
    shared = sorted(names[0] & names[1])

    def total(rows, column):
        values = [row[column] for row in rows if row.get(column) is not None]
        return float(sum(values)) if values and isinstance(values[0], int | float | Decimal) else None

    def alike(rows, others):
        is_text = {c: any(isinstance(row[c], str) for row in (*rows, *others)) for c in shared}
        return Counter(
            tuple(str(row[c]) if is_text[c] and row[c] is not None else row[c] for c in shared) for row in rows
        )

    went, came = alike(old, new) - alike(new, old), alike(new, old) - alike(old, new)
    pairs = []
    if KEYS.get(name) in shared:
        place = shared.index(KEYS[name])
        for key in {row[place] for row in went}:
            both = [[row for row in side.elements() if row[place] == key] for side in (went, came)]
            pairs += [(both[0][0], both[1][0])] if list(map(len, both)) == [1, 1] else []
    types = [{c: {_kind(row[c]) for row in rows} - {type(None)} for c in shared} for rows in (old, new)]
    is_same = not (went or came) and names[0] == names[1] and types[0] == types[1]
    return {
        "verdict": "added" if not before else "removed" if not after else "same" if is_same else "different",
        "counts": (came.total() - len(pairs), len(pairs), went.total() - len(pairs)),
        "totals": {column: (total(old, column), total(new, column)) for column in names[0] | names[1]},
        "changed": {c: n for i, c in enumerate(shared) if (n := sum(a[i] != b[i] for a, b in pairs))},
    }


def assert_agrees(found, before, after):
    """Holds a review with --show-pii against two builds by plain dbt. A model that it does not list is the same."""
    assert found["by_name"].keys() <= before.keys() | after.keys() | {*UNSTEADY}
    for name in before.keys() | after.keys():
        due, model = expected(name, before.get(name), after.get(name)), found["by_name"].get(name)
        assert (model["verdict"] if model else "same") == due["verdict"], name
        if model and model["columns"]:
            told = {
                "verdict": model["verdict"],
                "counts": (model["added"], model["changed"], model["removed"]),
                "totals": {column["name"]: (column["before"], column["after"]) for column in model["columns"]},
                "changed": {column["name"]: column["changed"] for column in model["columns"] if column["changed"]},
            }
            assert told == due, name
        else:
            assert due["verdict"] == "same", name


def _set(shop, path, change):
    data = yaml.safe_load((shop.dir / path).read_text())
    change(data)
    shop.write({path: data})


def _rename(shop):
    (shop.dir / "models/units.sql").rename(shop.dir / "models/counts.sql")


# Each edit, and the models that it edits.
EDITS = {
    "a macro": (lambda shop: shop.edit("macros/net.sql", "- 1", "- 2"), {"priced"}),
    "a variable": (lambda shop: shop.edit("dbt_project.yml", "last_id: 11", "last_id: 12"), {"priced"}),
    "a package": (lambda shop: shop.edit("../common/macros/fee.sql", "2", "3"), {"priced"}),
    "a seed": (lambda shop: shop.edit("seeds/rates.csv", "SE,3", "SE,30"), {"rates"}),
    "a seed's types": (
        lambda shop: _set(
            shop, "dbt_project.yml", lambda d: d.update(seeds={"+column_types": {"rate": "numeric(9,1)"}})
        ),
        {"rates"},
    ),
    "an ephemeral model": (lambda shop: shop.edit("models/large.sql", "id > 1", "id > 2"), {"priced"}),
    "a view": (
        lambda shop: shop.edit("models/stg_orders.sql", "'orders') }}", "'orders') }} where id <> 5"),
        {"stg_orders"},
    ),
    "an incremental model": (
        lambda shop: shop.edit("models/history.sql", "id, amount,", "id, -amount as amount,"),
        {"history"},
    ),
    "a hook": (lambda shop: shop.edit("models/trimmed.sql", "id = 1", "id < 4"), {"trimmed"}),
    "a new model": (lambda shop: shop.write({"models/extra.sql": "select id from {{ ref('priced') }}"}), {"extra"}),
    "a renamed model": (_rename, {"units", "counts"}),
    "a disabled model": (
        lambda shop: shop.edit("models/keyless.sql", "select", "{{ config(enabled=false) }} select"),
        {"keyless"},
    ),
    "columns": (
        lambda shop: shop.edit("models/people.sql", "email, credit", "cast(credit as text) as credit, id * 2 as twice"),
        {"people"},
    ),
    "duplicate keys": (
        lambda shop: shop.edit("models/repeats.sql", ", amount", ", least(amount, 300) as amount"),
        {"repeats"},
    ),
    "a refactor": (lambda shop: shop.edit("models/revenue.sql", "count(*)", "count(1)"), {"revenue"}),
}
