"""Writes formats/<version>.tar.xz: a small project and its warehouse, with all that a release can store.

Run it once for a new format: `python -m tests.shipping.format_recipe`. A released archive is never made again.
"""

import datetime as dt
import json
import tarfile
import tempfile
from pathlib import Path

from breadcrumbs.state.history.capture import Capturer, Tracked
from breadcrumbs.state.ledger.table import FORMAT_VERSION
from breadcrumbs.util.jsontext import plain
from tests.support import Folder, contract

FORMATS = Path(__file__).with_name("formats")
SHOPS = "id,name,city\n1,Ashdown,Oslo\n2,Bramley,Bergen\n3,Corran,Oslo\nfour,Dunmore,Oslo\n"
EXPOSURE = {"name": "map", "type": "dashboard", "owner": {"name": "Operations"}, "depends_on": ["ref('by_city')"]}
FILES = {
    "breadcrumbs.yml": {"settle_seconds": 0, "track": True},
    "models/sources.yml": {
        "sources": [
            {
                "name": "crm",
                "tables": [
                    contract("shops", {"id": "integer", "name": "string", "city": "string"}, ["id"], max_deleted=0.5)
                ],
            },
            {"name": "raw", "tables": [{"name": "cities"}]},
        ],
        "exposures": [EXPOSURE | {"config": {"meta": {"breadcrumbs": {"consumers": ["Route planner"]}}}}],
    },
    "models/by_city.sql": """
        {{ config(materialized='table') }}
        select city, sum(id) as ids from {{ source('crm', 'shops') }} group by city""",
    "models/zones.sql": "{{ config(materialized='incremental', unique_key='city') }} "
    "from {{ source('raw', 'cities') }}",
    "models/located.sql": "select * from {{ ref('by_city') }} join {{ source('raw', 'cities') }} using (city)",
}


def contents(folder):
    """Every row of every table and view."""
    tables = folder.rows("select table_schema || '.' || table_name from information_schema.tables order by 1")
    return {name: sorted(json.dumps(plain(row)) for row in folder.rows(f"select * from {name}")) for (name,) in tables}


def main():
    with tempfile.TemporaryDirectory() as temporary:
        folder = Folder.new(Path(temporary, "project"), FILES)
        folder.execute(
            "create schema raw", "create table raw.cities as from (values ('Oslo', 1), ('Bergen', 2)) t(city, zone)"
        )
        cities = folder.project.manifest.find("raw.cities")
        with folder.project.warehouse() as warehouse:
            table = Tracked(cities.name, cities.relation, warehouse.describe(cities.relation))
            Capturer(warehouse, table, "recipe").look(date=dt.date(2025, 1, 31))
        folder.deliver("crm.shops", "2025-01-31", SHOPS)
        folder.run()
        folder.cli("close", "january", "--cut", "2025-01-31", "--who", "Finance")
        folder.execute("update raw.cities set zone = 3 where city = 'Oslo'")
        folder.deliver("crm.shops", "2025-02-28", SHOPS.replace("Corran,Oslo", "Corran,Bergen"))
        folder.deliver("crm.shops", "2025-03-31", "id,name,city\n")
        folder.run(expect=1)
        folder.cli("erase", "crm.shops", "--key", "2", "--change-closes", "--who", "Privacy", "--why", "request")
        folder.write({"stored.json": json.dumps(contents(folder))})
        FORMATS.mkdir(exist_ok=True)
        with tarfile.open(FORMATS / f"{FORMAT_VERSION}.tar.xz", "x:xz") as archive:
            for path in sorted(folder.dir.rglob("*")):
                name = path.relative_to(folder.dir).as_posix()
                if path.is_file() and not name.startswith(
                    (".breadcrumbs/work", ".breadcrumbs/dagster", "outbox", ".user")
                ):
                    archive.add(path, name)


if __name__ == "__main__":
    main()
