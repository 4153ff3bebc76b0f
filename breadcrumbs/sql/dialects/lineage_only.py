"""Describes dialects that are read for lineage, and never run. What their steps cannot follow widens an answer."""

from breadcrumbs.sql.dialects.base import Dialect, names


class LineageOnly(Dialect):
    """A dialect whose SQL is read for lineage, and never run."""

    def is_aggregate(self, function: str) -> bool:
        """Asks sqlglot, whose parser has a builder for each spelling."""
        from sqlglot import exp

        built = getattr(self._parser.FUNCTIONS.get(function.upper()), "__self__", None)
        return function in self.aggregates or (isinstance(built, type) and issubclass(built, exp.AggFunc))


class Redshift(LineageOnly):
    """Redshift's dialect."""

    name = "redshift"
    table_functions = {"unnest": ("unnest",), "generate_series": ("generate_series",)}
    aggregates = names("bit_and bit_or bool_and bool_or listagg")
    unit_arguments = dict.fromkeys(names("dateadd datediff date_part"), 0)
    sorts_by_columns_first = True
    has_symbol_operators = True


class Snowflake(LineageOnly):
    """Snowflake's dialect."""

    name = "snowflake"
    aggregates = names("booland_agg boolor_agg listagg object_agg")
    unit_arguments = dict.fromkeys(
        names("dateadd datediff date_part date_trunc timeadd timediff timestampadd timestampdiff"), 0
    )


class BigQuery(LineageOnly):
    """BigQuery's dialect."""

    name = "bigquery"
    table_functions = {"unnest": ("unnest",)}
    aggregates = names("countif logical_and logical_or string_agg")
    unit_arguments = {
        **dict.fromkeys(names("date_trunc datetime_trunc time_trunc timestamp_trunc last_day"), 1),
        **dict.fromkeys(names("date_diff datetime_diff time_diff timestamp_diff"), 2),
    }
    nulls_sort_first = True
    filters_by_aliases_first = True
    struct_names_members = True

    def quote(self, name: str) -> str:
        return f"`{name}`"


class Trino(LineageOnly):
    """Trino's dialect."""

    name = "trino"
    descending_flips_nulls = False
