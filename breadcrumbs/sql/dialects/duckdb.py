"""Describes DuckDB's SQL. Where a list would go out of date, DuckDB itself is asked."""

import re
from collections.abc import Iterator, Sequence
from functools import cache

from breadcrumbs.sql.capsule import is_capsule
from breadcrumbs.sql.dialects.base import Dialect
from breadcrumbs.sql.text import Column

JSON_WALK = ("key", "value", "type", "atom", "id", "parent", "fullkey", "path")
HASHED_WHOLE = re.compile(
    r"U?(TINY|SMALL|BIG)INT|U?INTEGER|DECIMAL\((1[0-8]|\d),\d+\)|BOOLEAN|DATE|TIMESTAMP[\w ]*|BLOB"
)


class DuckDB(Dialect):
    """DuckDB's dialect."""

    name = "duckdb"
    default_schema = "main"

    spellings = {
        "array": "[{}]",
        "texts": "cast({} as varchar[])",
        "text": "cast({} as varchar)",
        "element": "({})[{}]",
        "size": "len({})",
        "slice": "list_slice({}, {}, {})",
        "concat": "list_concat({})",
        "sorted_set": "list_sort(list_distinct({}))",
        "sorted_texts": "list_sort(list_distinct({}))",
        "contains": "array_contains({}, {})",
        "packed": "{}",
        "merged": "flatten(list_sort(list_distinct({})))",
        "dataset": "regexp_extract({}, '^(.*)@', 1)",
        "type": "typeof({})",
        "number": "try_cast({} as double)",
        "transform": "list_transform({}, lambda e: {})",
        "keep": "list_filter({}, lambda e: {})",
        "total": "list_sum({})",
        "join": "array_to_string({}, {})",
        "sha256": "sha256({})",
        "digits": "cast({} as varchar)",  # of a decimal, with no exponent
        "in_order": "array_to_string(list_sort(list(d collate c), 'ASC'), '')",  # joins a group's `d`
        "once": "",  # ends a subquery whose values are not to be computed again for each use
        "from_hex": "cast('0x' || {} as bigint)",
        "xor": "xor({}, {})",
        "collect": "list(distinct {})",
        "unnest": "unnest({})",
        "count_to": "generate_series(1, {})",
        "microseconds": "coalesce(cast(epoch_us({0}) as varchar), replace(cast({0} as varchar), 'inf', 'Inf'))",
        "encoded": "hex(create_sort_key({}, 'asc nulls last'))",
    }
    struct_spelling = (": ", "{{}}")
    star_exclusion = "exclude"
    ignore_nulls_ending = " ignore nulls)"
    row_id = "rowid"

    table_functions = {
        "unnest": ("unnest",),
        "range": ("range",),
        "generate_series": ("generate_series",),
        "json_each": JSON_WALK,
        "json_tree": JSON_WALK,
    }
    first_values_column = 0
    descending_flips_nulls = False
    using_keys_come_first = False
    keeps_stored_case = True
    sorts_by_columns_first = True
    has_symbol_operators = True
    pivots_like_aggregates = True
    unpivot_needs_all_values = True
    selects_columns_by_lambda = True

    slices_to_an_index = True
    has_portable_types = True
    binds_lists_slowly = True

    def is_aggregate(self, function: str) -> bool:
        return function.startswith("percentile_") or _functions().get(function, False)

    def is_built_in(self, function: str) -> bool:
        return function in _functions()

    def quick_hash(self, values: Sequence[tuple[str, str]]) -> str:
        # The last part goes in by xor alone, so a sum of such hashes could miss two rows that swap it.
        return f"hash(hash({', '.join(part for value in values for part in _hashed_parts(*value))}))"

    def column_name(self, expression: str) -> str | None:
        import duckdb

        try:
            return duckdb.SQLExpression(expression).get_name()
        except duckdb.Error:
            return None  # the build reports what is wrong with it


def _hashed_parts(value: str, type_: str) -> Iterator[str]:
    """Yields what to hash so that different values of a type hash differently.

    DuckDB gives one hash to 0.0 and -0.0, to texts that a collation calls equal, and to a 128-bit 0 and -1.
    """
    if HASHED_WHOLE.fullmatch(type_.upper()) or is_capsule(Column(value, type_)):  # which is slow to print
        yield value
    elif re.fullmatch(r"DOUBLE|FLOAT|U?HUGEINT|DECIMAL\([\d,]+\)", type_):
        yield from (value, f"cast({value} as double)", f"signbit(cast({value} as double))")
    else:
        yield f"encode(cast({value} as varchar))"
        if re.search(r"\b(UNION|VARIANT)\b", type_):  # these print alike whichever type they hold
            yield DuckDB.spellings["encoded"].format(value)


@cache
def _functions() -> dict[str, bool]:
    """Lists each built-in function, and whether it aggregates. `geomean` is a macro over one that does."""
    import duckdb

    with duckdb.connect() as connection:
        rows = connection.execute("select function_name, function_type, macro_definition from duckdb_functions()")
        functions = rows.fetchall()
    aggregates = {name for name, kind, _ in functions if kind == "aggregate"}
    for _ in range(2):  # a macro may stand for another macro
        aggregates |= {
            name
            for name, kind, body in functions
            if kind == "macro" and "SELECT" not in body and aggregates.intersection(re.findall(r'(\w+)"?\(', body))
        }
    return {name.lower(): name in aggregates for name, _, _ in functions}
