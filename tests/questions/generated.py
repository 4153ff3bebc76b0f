"""Generated projects with two states of their sources. The judge is DuckDB running each model's own SQL."""

import random

import duckdb

from tests.runs.test_against_full_rebuild import next_rows, query
from tests.tracing.generate import written_for

SOURCES = ("s0", "s1", "s2")
COLUMNS = ("k", "v", "unread")
TOTAL = "select k, sum(v) as total from (select * from {m1} union all select k, v from {s0}) as u group by k"


class Generated:
    def __init__(self, studio, seed):
        self.studio, self.pick, self.day = studio, random.Random(seed), 0
        self.state = {name: {} for name in SOURCES}
        self.models = {"m0": query(self.pick, SOURCES, 2)}
        self.models["m1"] = query(self.pick, ["m0", "m0", *SOURCES], self.pick.choice((1, 2)))
        self.models["total"] = TOTAL if seed % 2 else "select k, sum(v) as total from {m1} group by k"
        for name in SOURCES:
            studio.source(name, dict.fromkeys(("id", *COLUMNS), "integer"), ["id"])
        for name, sql in self.models.items():
            studio.model(name, written_for(studio.warehouse, sql), self.pick.choice(("table", "table", "view")))

    def deliver(self):
        """Gives the sources' new state."""
        self.day += 1
        self.state = {name: next_rows(self.pick, rows) for name, rows in self.state.items()}
        for name, rows in self.state.items():
            lines = (",".join("" if v is None else str(v) for v in (key, *values)) for key, values in rows.items())
            self.studio.load(name, self.day, "\n".join(["id,k,v,unread", *lines, ""]))
        return self.state

    def judge(self, state, sql, models=True):
        with duckdb.connect(config={"threads": 1}) as judge:
            for name, rows in state.items():
                judge.execute(f"create table {name} (id int, k int, v int, unread int)")
                for key, values in rows.items():
                    judge.execute(f"insert into {name} values (?, ?, ?, ?)", [key, *values])
            for name, model in self.models.items() if models else ():
                judge.execute(f"create table {name} as {model.replace('{', '').replace('}', '')}")
            return judge.execute(sql).fetchall()


def equal(column, value):
    return f"{column} is null" if value is None else f"{column} = {value}"
