"""Names, text and the few functions that steps are rewritten with, as each dialect spells them."""

from breadcrumbs import sqltext
from breadcrumbs.sqltext import Relation
from breadcrumbs.steps.expression import Constant, Expr, Part, joined, sql

# name -> (DuckDB, Spark and Databricks)
SPELLINGS = {
    "array": ("[{}]", "array({})"),
    "texts": ("cast({} as varchar[])", "cast({} as array<string>)"),
    "text": ("cast({} as varchar)", "cast({} as string)"),
    "element": ("({})[{}]", "element_at({}, cast({} as int))"),
    "size": ("len({})", "size({})"),
    "slice": ("list_slice({}, {}, {})", "slice({}, {}, {})"),
    "concat": ("list_concat({})", "concat({})"),
    "sorted_set": ("list_sort(list_distinct({}))", "array_sort(array_distinct({}))"),
    "transform": ("list_transform({}, lambda e: {})", "transform({}, e -> {})"),
    "keep": ("list_filter({}, lambda e: {})", "filter({}, e -> {})"),
    "total": ("list_sum({})", "aggregate({}, cast(0 as bigint), (total, n) -> total + n)"),
    "join": ("array_to_string({}, {})", "array_join({}, {})"),
    "sha256": ("sha256({})", "sha2({}, 256)"),
    "from_hex": ("cast('0x' || {} as bigint)", "cast(conv({}, 16, 10) as bigint)"),
    "xor": ("xor({}, {})", "(({}) ^ ({}))"),
    "collect": ("list(distinct {})", "collect_set({})"),
    "unnest": ("unnest({})", "explode({})"),
    "count_to": ("generate_series(1, {})", "sequence(1, {})"),
}


def spell(dialect: str, name: str, *parts: Part) -> Expr:
    return sql(SPELLINGS[name][dialect != "duckdb"], *parts)


def quote(dialect: str, name: str) -> str:
    return sqltext.quote(name) if dialect == "duckdb" else "`" + name.replace("`", "``") + "`"


def relation_name(dialect: str, relation: Relation) -> str:
    return ".".join(quote(dialect, part) for part in (relation.catalog, relation.schema, relation.name) if part)


def text(dialect: str, value: str) -> Constant:
    if dialect == "duckdb":
        return Constant(sqltext.literal(value))
    # Spark fills in `${name}` even inside quotes.
    return Constant("'" + value.replace("\\", "\\\\").replace("'", "\\'").replace("${", "$\\u007b") + "'")


def struct(dialect: str, members: dict[str, Part]) -> Expr:
    between, around = (": ", "{{}}") if dialect == "duckdb" else (", ", "named_struct({})")
    return sql(around, joined(", ", (Expr((text(dialect, name), between, part)) for name, part in members.items())))
