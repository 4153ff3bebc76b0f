"""Generates a project over tables that are updated in place, and plays its loader."""

import random
from collections import Counter

from tests.support import Folder

SOURCES = {
    "sales": "id integer, shop integer, amount decimal(9, 2), synced integer",
    "shops": "id integer, region varchar",
}
WATERMARK = "synced > (select coalesce(max(synced), -1) from {{ this }})"
# name -> its SQL over `{other}`, and the ways in which it may be built: a config, and a condition for later runs
MODELS = {
    "staged": ("select * from {sales} where amount is not null", ["view", "table", "ephemeral"]),
    "lines": (
        "select s.id, s.shop, s.amount, s.synced, h.region from {staged} as s left join {shops} as h on h.id = s.shop",
        [
            ("unique_key='id'", WATERMARK),
            ("unique_key='id'", "synced >= (select coalesce(max(synced), 0) - 1 from {{ this }})"),
            ("incremental_strategy='append'", WATERMARK),
            (
                "incremental_strategy='append', full_refresh=false",
                "id not in (select coalesce(id, -1) from {{ this }})",
            ),
        ],
    ),
    "by_shop": (
        "select shop, sum(amount) as amount, max(synced) as synced from {lines} group by shop",
        ["table", "view", ("unique_key='shop'", WATERMARK)],
    ),
    "by_region": (
        "select h.region, sum(s.amount) as amount, count(*) as n from {staged} as s join {shops} as h on h.id = s.shop "
        "group by h.region",
        ["table"],
    ),
    "moves": (
        "select region, count(*) as versions, count(dbt_valid_to) as ended from {past_shops} group by region",
        ["table", "view"],
    ),
}
SNAPSHOT = """
    {{% snapshot past_shops %}}
    {{{{ config(unique_key='id', strategy='check', check_cols={}, hard_deletes='{}') }}}}
    select id, region from {{{{ source('raw', 'shops') }}}}
    {{% endsnapshot %}}"""


class Generated:
    def __init__(self, directory, seed, track, connection=None):
        self.chance, self.day, self.next_id = random.Random(seed), 0, 0
        choose = self.chance.choice
        self.ways = {name: choose(ways) for name, (_, ways) in MODELS.items()}
        options = choose([{}, {"key": ["id"]}, {"key": ["id"], "cursor": "synced"}])
        meta = {"config": {"meta": {"breadcrumbs": {"track": options}}}} if track is True and options else {}
        self.has_cursor = "cursor" in options
        files = {
            "breadcrumbs.yml": {"track": track, "capsule_storage": choose(["inline", "shared"])},
            "models/raw.yml": {"sources": [{"name": "raw", "tables": [{"name": "sales", **meta}, {"name": "shops"}]}]},
            "snapshots/past_shops.sql": SNAPSHOT.format(
                choose(["'all'", "['region']"]), choose(["ignore", "invalidate"])
            ),
            **{f"models/{name}.sql": self._text(name) for name in MODELS},
        }
        self.folder = Folder.new(directory, files, connection)
        self.schema = (connection or {}).get("schema", "main")
        self.folder.execute("create schema raw", *(f"create table raw.{name} ({sql})" for name, sql in SOURCES.items()))
        self.folder.execute(
            "insert into raw.shops values (1, 'north'), (2, 'south'), (3, null)", *(self._insert(0) for _ in range(8))
        )

    def _text(self, name):
        names = {other: f"{{{{ ref('{other}') }}}}" for other in (*MODELS, "past_shops")}
        sql = MODELS[name][0].format(**names, **{one: f"{{{{ source('raw', '{one}') }}}}" for one in SOURCES})
        if isinstance(way := self.ways[name], str):
            return f"{{{{ config(materialized='{way}') }}}}\n{sql}"
        later = f"{{% if is_incremental() %}} where {way[1]} {{% endif %}}"
        return f"{{{{ config(materialized='incremental', {way[0]}) }}}}\nselect * from ({sql}) as q {later}"

    def _insert(self, synced, key=None):
        self.next_id += 1
        amount = self.chance.choice(["null", *map(str, range(1, 9))])
        values = f"{key or self.next_id}, {self.chance.randint(1, 4)}, {amount}, {synced}"
        return f"insert into raw.sales (id, shop, amount, synced) values ({values})"

    def sync(self):
        """Does a day's writes, of which an incremental model's watermark sees only some."""
        self.day += 1
        chance, day = self.chance, self.day
        one, shop = chance.randint(1, self.next_id), chance.randint(1, 4)
        writes = [
            self._insert(day),
            self._insert(0),
            f"update raw.sales set amount = {day}.5, synced = {day} where id = {one}",
            f"update raw.sales set shop = {shop}{f', synced = -{day}' * self.has_cursor} where id = {one}",
            f"delete from raw.sales where id = {one}",
            f"update raw.shops set region = 'r{day}' where id = {shop}",
            f"delete from raw.shops where id = {shop}",
            "insert into raw.shops select 4, 'east' where not exists (select 1 from raw.shops where id = 4)",
            f"alter table raw.sales add column note{day} varchar",
            self._insert(0, key=one),
            self._insert(0, key="null"),
        ]
        self.folder.execute(*chance.sample(writes, chance.randint(0, 4)))

    @property
    def stored(self):
        return [name for name in (*MODELS, "past_shops") if self.ways.get(name) != "ephemeral"]

    def bag(self, query):
        with self.folder.project.warehouse(read_only=True) as warehouse:
            rows = warehouse.query(query)
        return Counter(repr({name: value for name, value in row.items() if name != "trace"}) for row in rows)

    def copy(self, schema=None):
        """Every model's rows, read plainly."""
        return {name: self.bag(f"select * from {schema or self.schema}.{name}") for name in self.stored}

    def afresh(self, name):
        """What a model's SQL gives on its inputs as they are stored, with no part played by the product."""
        names = {one: f"raw.{one}" for one in SOURCES} | {one: f"{self.schema}.{one}" for one in self.stored}
        return self.bag(MODELS[name][0].format(**names | {"staged": f"({MODELS['staged'][0].format(**names)})"}))
