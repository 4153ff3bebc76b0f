"""Describes the SQL of Spark and of Databricks."""

import re
from collections.abc import Sequence

from breadcrumbs.sql.dialects.base import Dialect, names

AGGREGATES = names(
    """any any_value approx_count_distinct approx_percentile approx_top_k array_agg bit_and bit_or bit_xor
    bitmap_construct_agg bitmap_or_agg bool_and bool_or collect_list collect_set corr count_if count_min_sketch
    covar_pop covar_samp every first first_value histogram_numeric hll_sketch_agg hll_union_agg kurtosis last
    last_value listagg max_by mean median min_by mode percentile percentile_approx percentile_cont percentile_disc
    regr_avgx regr_avgy regr_count regr_intercept regr_r2 regr_slope regr_sxx regr_sxy regr_syy skewness some std
    stddev stddev_pop stddev_samp string_agg try_avg try_sum var_pop var_samp variance"""
)


class Spark(Dialect):
    """Spark's dialect."""

    name = "spark"
    default_schema = "default"
    timestamp_is_instant = True

    spellings = {
        "array": "array({})",
        "texts": "cast({} as array<string>)",
        "text": "cast({} as string)",
        "element": "element_at({}, cast({} as int))",
        "size": "size({})",
        "slice": "slice({}, {}, {})",
        "concat": "concat({})",
        "sorted_set": "array_sort(array_distinct({}))",
        "sorted_texts": "array_sort(array_distinct({}))",
        "contains": "array_contains({}, {})",
        "packed": "{}",
        "merged": "flatten(array_sort(array_distinct({})))",
        "dataset": "regexp_extract({}, '^(.*)@', 1)",
        "type": "typeof({})",
        "number": "try_cast({} as double)",
        "transform": "transform({}, e -> {})",
        "keep": "filter({}, e -> {})",
        "total": "aggregate({}, cast(0 as bigint), (total, n) -> total + n)",
        "join": "array_join({}, {})",
        "sha256": "sha2({}, 256)",
        "digits": "try_cast({} as string)",  # a plain cast writes 0E-9 unless ANSI mode is on
        "in_order": "concat_ws('', sort_array(collect_list(d)))",
        "once": "",
        "from_hex": "cast(conv({}, 16, 10) as bigint)",
        "xor": "(({}) ^ ({}))",
        "collect": "collect_set({})",
        "unnest": "explode({})",
        "count_to": "sequence(1, {})",
        "microseconds": "unix_micros(cast({} as timestamp))",
        "encoded": "to_json(array({}))",
    }
    unnest_function = "explode"
    semi_join_prefix = "left "
    any_order = "order by 1 = 1"
    row_id = "_metadata"

    table_functions = {"range": ("id",), "explode": ("col",), "posexplode": ("pos", "col")}
    aggregates = AGGREGATES
    unit_arguments = dict.fromkeys(names("timestampadd timestampdiff dateadd datediff date_add date_diff timediff"), 0)
    nulls_sort_first = True
    struct_names_members = True

    has_time_travel = True
    runs_python_apart = True

    def quote(self, name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    def quick_hash(self, values: Sequence[tuple[str, str]]) -> str:
        def whole(value: str, type_: str) -> str:
            if re.fullmatch(r"(tiny|small|big)?int|decimal\([\d,]+\)|boolean|date|timestamp\w*|string|binary", type_):
                return value
            printed = f"encode(cast({value} as varchar))"
            return f"to_json([{value}]), {printed}" if "<" in type_ else printed  # JSON stops at milliseconds

        # It passes over a NULL, which would make (NULL, 1) and (1, NULL) the same.
        return f"xxhash64({', '.join(f'{whole(value, type_)}, {value} is null' for value, type_ in values)})"

    def literal(self, text: str) -> str:
        # Spark fills in `${name}` even inside quotes.
        return "'" + text.replace("\\", "\\\\").replace("'", "\\'").replace("${", "$\\u007b") + "'"


class Databricks(Spark):
    """Spark's dialect, with what Databricks adds."""

    name = "databricks"
    managed_materializations = names("materialized_view streaming_table metric_view")
