"""Declares what a dialect must say of itself. The defaults are standard SQL."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from breadcrumbs.sql import text as sqltext
from breadcrumbs.sql.text import Relation

if TYPE_CHECKING:
    from sqlglot.parser import Parser


class Dialect:
    """What one SQL dialect can do, and how it spells it."""

    name: str
    default_schema = "public"  # of a table that is named without one

    # Templates for `str.format`, by our name for the function. A dialect that is only read for lineage needs none.
    spellings: Mapping[str, str] = {}
    struct_spelling = (", ", "named_struct({})")  # what stands between a member's name and value, and around them all
    struct_types: Mapping[tuple[str, ...], str] = {}  # where a struct needs a declared type: its name, by its members
    concat_separator = ", "  # between the arrays of `concat`
    hashed_sameness = ""  # what a join needs beside `{0} is not distinct from {1}`, to be quick
    star_exclusion = "except"
    unnest_function = "unnest"
    semi_join_prefix = ""
    ignore_nulls_ending = ") ignore nulls"
    any_order = ""  # what a window needs to number rows in whatever order they come
    row_id: str | None = None  # the column that tells where a row is stored
    system_columns = frozenset({"rowid"})  # those that a stored table has without declaring them
    other_system_columns: frozenset[str] = frozenset()  # those among them that are not a row's id

    # What its SQL means.
    table_functions: Mapping[str, tuple[str, ...]] = {}  # the columns of those whose rows come from their arguments
    aggregates: frozenset[str] = frozenset()
    unit_arguments: Mapping[str, int] = {}  # the functions that take a bare unit, such as `day`, and in which place
    generators: frozenset[str] = frozenset()  # beyond the usual, those that give several rows in a select list
    volatile_literals: re.Pattern[str] | None = None  # matches the texts that are cast to the time of the run
    volatile_words: frozenset[str] = frozenset()  # beyond the usual, those that are called without brackets
    values_column, first_values_column = "col", 1  # `values` names its columns col0, col1 or col1, col2
    timestamp_is_instant = False  # the plain type has a time zone
    divides_whole_numbers = False  # to a whole number
    nulls_sort_first = False  # in ascending order
    descending_flips_nulls = True
    using_keys_come_first = True  # in the `*` of a join
    keeps_stored_case = False  # `select ID` gives `id` where the table has `id`
    sorts_by_columns_first = False  # inside an `order by` expression, a column wins over an alias
    filters_by_aliases_first = False  # in `having` and `qualify`, an alias wins over a column
    struct_names_members = False  # `struct(a, b as c)` names them
    has_symbol_operators = False  # such as `->` and `<=>`, which sqlglot would reword
    pivots_like_aggregates = False  # an empty cell is what the aggregate gives for no rows, and aliases name columns
    unpivot_needs_all_values = False  # to keep a row
    selects_columns_by_lambda = False
    folds_names = False  # an unquoted name means the lower-case one, and a quoted one only itself
    alias_names_function_column = False  # `unnest(tags) as tag` has the column `tag`, and none named `unnest`
    types_constants_by_use = False  # so a NULL in a union's branch must not pass through a subquery
    functions_may_give_rows = False  # those of a user's own

    # What the engine can do.
    slices_to_an_index = False  # otherwise a slice has a length
    has_semi_joins = True
    samples_subqueries = True
    has_nested_values = True  # arrays of arrays, and structs that need no declared type
    compares_all_types = True  # so that rows can be grouped and sorted by any column
    unordered_types: frozenset[str] = frozenset()  # simple ones that have no `min`
    has_time_travel = False  # `version as of`, `timestamp as of` or `@v1` may follow a table's name
    runs_python_apart = False  # a Python model is a PySpark job, whose table cannot be rewritten safely
    managed_materializations: frozenset[str] = frozenset()  # whose rows the engine keeps up by itself
    tables_in_replays: frozenset[str] = frozenset()  # those among them that a replay or a close stores as tables
    has_portable_types = False  # its types are named, cast and printed as in our own SQL
    binds_lists_slowly = False  # item by item, for each reader of a view; so long ones are written as `split_text`

    @property
    def only_on_tables(self) -> frozenset[str]:
        """The words of a query that needs a stored table, and cannot take a view or a subquery for it."""
        return self.system_columns if self.samples_subqueries else self.system_columns | {"tablesample"}

    def quote(self, name: str) -> str:
        return sqltext.quote(name)

    def stored_name(self, name: str, *, quoted: bool) -> str:
        """The name that a column gets when it is written so."""
        return name

    def usual_type(self, name: str) -> str:
        """Gives the engine's name for a type in a spelling that it shares with our own SQL, if there is one."""
        return name

    def literal(self, text: str) -> str:
        return sqltext.literal(text)

    def quick_hash(self, values: Sequence[tuple[str, str]]) -> str:
        """Writes, in our own SQL, 64 bits that differ for other values. Each is given with its type.

        It is the engine's own hash, which another version may compute otherwise. So nothing that is sealed has it.
        """
        raise NotImplementedError

    def relation_name(self, relation: Relation) -> str:
        return ".".join(self.quote(part) for part in (relation.catalog, relation.schema, relation.name) if part)

    def is_aggregate(self, function: str) -> bool:
        return function in self.aggregates

    def is_built_in(self, function: str) -> bool:
        """Whether the engine has the function by itself. A user's own may read tables, or the clock."""
        parser = self._parser
        return self.is_aggregate(function) or any(
            function.upper() in known for known in (parser.FUNCTIONS, parser.FUNCTION_PARSERS)
        )

    def column_name(self, expression: str) -> str | None:
        """Returns the name that the engine gives an expression without an alias, or None if that cannot be told."""
        return None

    @property
    def _parser(self) -> "type[Parser]":
        import sqlglot

        return sqlglot.Dialect.get_or_raise(self.name).parser_class


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())
