"""A dbt project made from a seed, and edits to it. Each edit returns the nodes that it gives cause to build."""

import datetime as dt
import random
from dataclasses import dataclass, replace
from functools import partial
from string import Template

import yaml

from tests.claims.model_styles import PYTHON, STYLES, macro
from tests.support import contract

NUMBERS = (1, 2, 3, 4)  # so few that an edit often brings an earlier state back
PROJECTS_PER_ROUND = 4  # consecutive seeds that have every style between them
MATERIALIZATIONS = ("table", "table", "view", "ephemeral")
SHAPES = {
    "join": "select a.id, a.v + 10 * coalesce(b.v, 0) as v from $a as a left join $b as b on a.id = b.id",
    "union": "select id, max(v) + min(v) as v from (select * from $a union all select * from $b) group by id",
    "filter": "select * from $a where v % 2 = 0 or id in (select v from $b)",
    "window": "select id, v + (select count(*) from $b) + rank() over (order by v) as v from $a",
}
DELIVERED = "select id, amount as v from {{ source('erp', 'sales') }}"
WARNS_OF_NULL = {"not_null": {"config": {"severity": "warn"}}}
WARNS_OF_REPEATS = {"unique": {"config": {"severity": "warn", "where": "id < 7"}}}
SALES_COLUMNS = {"id": "integer", "amount": "integer", "note": "string"}


@dataclass(frozen=True)
class Derived:
    shape: str
    parents: tuple[str, str]
    materialized: str
    alias: str = ""
    description: str = ""


class GeneratedProject:
    """One model in each of some styles, one of a delivered dataset, and a few that are derived from those."""

    def __init__(self, seed):
        self.pick = pick = random.Random(seed)
        shuffled = random.Random(seed // PROJECTS_PER_ROUND).sample(list(STYLES), len(STYLES))
        self.styles = {f"by_{name}": STYLES[name] for name in shuffled[seed % PROJECTS_PER_ROUND :: PROJECTS_PER_ROUND]}
        self.numbers = {name: pick.choice(NUMBERS) for name in self.styles}
        self.views = {name for name, style in self.styles.items() if not style.only_table and pick.random() < 0.3}
        self.derived = {}
        self.sales = {key: (pick.randrange(9), "new") for key in range(1, 25)}
        self.day = dt.date(2025, 1, 1)
        self.remarks = dict.fromkeys(("comment", "unused_macro", "unused_variable", "threads"), 1)
        for _ in range(3):
            self._add_model()
        self.edits = {
            **{name.removeprefix("by_"): partial(self._change_number, name) for name in self.styles},
            **{name: partial(self._change_remark, name) for name in self.remarks},
            **{f"deliver_{what}": partial(self._deliver, what) for what in ("amount", "note", "row", "less", "same")},
            **{name: partial(self._change_derived, name) for name in ("shape", "parents", "materialized")},
            "new_alias": partial(self._change_derived, "alias"),
            "description": partial(self._change_derived, "description"),
            "add_or_remove_model": self._add_or_remove_model,
        }

    def series(self, alone, together, size):
        """The kinds of edit in each step: `alone` steps of one, and `together` steps of `size`, in any order."""
        # Styles come first: each is in only one project of a round.
        own, common = list(self.edits)[: len(self.styles)], list(self.edits)[len(self.styles) :]
        steps = [[kind] for kind in [*own, *self.pick.sample(common, len(common))][:alone]]
        steps += [self.pick.sample(list(self.edits), size) for _ in range(together)]
        return self.pick.sample(steps, len(steps))

    def downstream(self, names):
        reached = set(names)
        for name, model in self.derived.items():
            if reached.intersection(model.parents):
                reached.add(name)
        return reached

    def _change_number(self, name):
        self.numbers[name] = self._other(NUMBERS, self.numbers[name])
        if self.styles[name].settings:
            return {"sales", *self.styles, *self.derived, *self._texts("also_builds").values()}
        return {name, self._filled(name, self.styles[name].also_builds)}

    def _change_remark(self, name):
        self.remarks[name] = self._other(NUMBERS, self.remarks[name])
        return set()

    def _deliver(self, what):
        self.day += dt.timedelta(1)
        key = self.pick.choice(sorted(self.sales)[:5])
        amount, note = self.sales[key]
        if what == "amount":
            self.sales[key] = self._other(range(9), amount), note
        elif what == "note":
            self.sales[key] = amount, f"seen {self.day}"
        elif what == "row":
            self.sales[min(set(range(1, len(self.sales) + 2)) - set(self.sales))] = amount, "new"
        elif what == "less" and len(self.sales) > 1:
            del self.sales[key]
        return set() if what in ("note", "same") else {"sales"}

    def _change_derived(self, part):
        name = self.pick.choice(list(self.derived))
        earlier = self._names()[: self._names().index(name)]
        choices = {
            "shape": SHAPES,
            "parents": [(first, second) for first in earlier for second in earlier],
            "materialized": (*MATERIALIZATIONS, "python"),
            "alias": ("", f"{name}_a", f"{name}_b"),
            "description": ("", "Gross.", "Net."),
        }
        model = self.derived[name]
        self.derived[name] = replace(model, **{part: self._other(choices[part], getattr(model, part))})
        return set() if part == "description" else {name, *self._keep_python_off_ephemerals()}

    def _keep_python_off_ephemerals(self):
        """Turns into SQL each Python model that reads an ephemeral one, which dbt cannot build. Returns their names."""
        ephemeral = {name for name, model in self.derived.items() if model.materialized == "ephemeral"}
        python = (name for name, model in self.derived.items() if model.materialized == "python")
        turned = [name for name in python if ephemeral.intersection(self.derived[name].parents)]
        self.derived |= {name: replace(self.derived[name], materialized="table") for name in turned}
        return turned

    def _add_or_remove_model(self):
        if len(self.derived) < 4:
            return {self._add_model()}
        self.derived.popitem()
        return set()

    def _add_model(self):
        pick, name = self.pick, f"derived_{len(self.derived)}"
        parents = pick.choice(["sales", *self.derived]), pick.choice(self._names())
        self.derived[name] = Derived(pick.choice(list(SHAPES)), parents, pick.choice(MATERIALIZATIONS))
        return name

    def _names(self):
        return ["sales", *self.styles, *self.derived]

    def _other(self, choices, now):
        return self.pick.choice([choice for choice in choices if choice != now])

    def _filled(self, name, text):
        header = ",".join("v" if number == self.numbers[name] else f"c{number}" for number in NUMBERS)
        return Template(text).substitute(m=name, n=self.numbers[name], header=header)

    def _texts(self, part):
        found = {name: getattr(style, part) for name, style in self.styles.items()}
        return {name: self._filled(name, text) for name, text in found.items() if text}

    def _entries(self, part):
        return {name: yaml.safe_load(text) for name, text in self._texts(part).items()}

    def _merged(self, part):
        return {key: value for entry in self._entries(part).values() for key, value in entry.items()}

    def _named_texts(self, part):
        pairs = ((name, *pair) for name, style in self.styles.items() for pair in getattr(style, part).items())
        return {self._filled(name, key): self._filled(name, text) for name, key, text in pairs}

    def environment(self):
        return self._named_texts("environment")

    def raw_statements(self):
        """The SQL that makes the observed sources what they are now."""
        return ["create schema if not exists raw", *self._texts("raw_sql").values()]

    def sales_file(self):
        return "id,amount,note\n" + "".join(f"{key},{amount},{note}\n" for key, (amount, note) in self.sales.items())

    def files(self):
        """The project as plain dbt takes it, by path."""
        output = {"type": "duckdb", "path": "warehouse.duckdb", "threads": self.remarks["threads"]}
        configs = self._entries("project_config")
        for name in self.views:
            configs[name] = {**configs.get(name, {}), "+materialized": "view"}
        properties = [{"name": name, **entry} for name, entry in self._entries("properties").items()]
        properties += [{"name": name, "description": model.description} for name, model in self.derived.items()]
        properties += [{"name": "sales"}]
        for entry in properties[-2:]:
            entry["columns"] = [{"name": "v", "data_tests": [WARNS_OF_NULL, WARNS_OF_REPEATS]}]
        sources = [
            {"name": "erp", "tables": [contract("sales", SALES_COLUMNS, ["id"])]},
            {"name": "raw", "tables": list(self._entries("source").values())},
        ]
        remarks = f"{{# {self.remarks['comment']} #}}\n" + macro(self.remarks["unused_macro"], "unused")
        return {
            "dbt_project.yml": {
                "name": "shop",
                "version": "1.0",
                "profile": "shop",
                "models": {"shop": {"+materialized": "table", **configs}},
                "vars": {"unused": self.remarks["unused_variable"], **self._merged("variables")},
                "on-run-start": list(self._texts("on_run_start").values()),
            },
            "profiles.yml": {
                "shop": {"target": "dev", "outputs": {"dev": {**output, "settings": self._merged("settings")}}}
            },
            "packages.yml": {"packages": [{"local": "kit"}]},
            "kit/dbt_project.yml": {"name": "kit", "version": "1.0", "vars": self._merged("package_variables")},
            "kit/macros/all.sql": remarks + "\n".join(self._texts("package_macros").values()),
            "macros/all.sql": remarks + "\n".join(self._texts("macros").values()),
            "models/all.yml": {"sources": sources, "models": properties},
            "models/sales.sql": DELIVERED,
            **dict(_model_file(name, code) for name, code in self._texts("code").items()),
            **dict(_model_file(name, _derived_code(model)) for name, model in self.derived.items()),
            **self._named_texts("files"),
        }


def _model_file(name, code):
    return f"models/{name}.{'py' if code.startswith(PYTHON) else 'sql'}", code


def _derived_code(model):
    alias = f", alias='{model.alias}'" if model.alias else ""
    first, second = model.parents
    if model.materialized == "python":
        sql = Template(SHAPES[model.shape]).substitute(a="one", b="two")
        lines = (f"dbt.config(materialized='table'{alias})", f"one = dbt.ref('{first}')", f"two = dbt.ref('{second}')")
        return PYTHON + "\n    ".join([*lines, f"return session.sql('{sql}').df()"])
    sql = Template(SHAPES[model.shape]).substitute(a=f"{{{{ ref('{first}') }}}}", b=f"{{{{ ref('{second}') }}}}")
    return f"{{{{ config(materialized='{model.materialized}'{alias}) }}}} {sql}"
