"""Describes PostgreSQL's SQL. A test holds the lists of functions against a server's catalog."""

import re
from collections.abc import Sequence

from breadcrumbs.sql.dialects.base import Dialect, names

LONGEST_NAME = 63  # bytes; the server cuts the rest off
TYPE_SCHEMA = "breadcrumbs"
CAPSULE, BUILD = f"{TYPE_SCHEMA}.capsule", f"{TYPE_SCHEMA}.build"
AGGREGATES = names(
    """any_value array_agg avg bit_and bit_or bit_xor bool_and bool_or corr count covar_pop covar_samp every json_agg
    json_agg_strict json_object_agg json_object_agg_strict json_object_agg_unique json_object_agg_unique_strict
    jsonb_agg jsonb_agg_strict jsonb_object_agg jsonb_object_agg_strict jsonb_object_agg_unique
    jsonb_object_agg_unique_strict max min mode percentile_cont percentile_disc range_agg range_intersect_agg regr_avgx
    regr_avgy regr_count regr_intercept regr_r2 regr_slope regr_sxx regr_sxy regr_syy stddev stddev_pop stddev_samp
    string_agg sum var_pop var_samp variance xmlagg"""
)
SCALARS = names(
    """abs acos age array_append array_cat array_dims array_fill array_length array_lower array_ndims array_position
    array_positions array_prepend array_remove array_replace array_to_json array_to_string array_upper ascii asin atan
    atan2 bit_length btrim cardinality cbrt ceil ceiling char_length character_length chr concat concat_ws convert_from
    convert_to cos cot cume_dist date date_bin date_part date_trunc daterange decode degrees dense_rank div encode exp
    factorial first_value floor format gcd initcap int4range int8range isempty isfinite json_array_length
    json_build_array json_build_object json_extract_path json_extract_path_text json_object json_strip_nulls json_typeof
    jsonb_array_length jsonb_build_array jsonb_build_object jsonb_extract_path jsonb_extract_path_text jsonb_insert
    jsonb_object jsonb_path_exists jsonb_path_match jsonb_path_query_array jsonb_path_query_first jsonb_pretty jsonb_set
    jsonb_strip_nulls jsonb_typeof justify_days justify_hours justify_interval lag last_value lcm lead left length ln
    log log10 lower lower_inc lpad ltrim make_date make_interval make_time make_timestamp make_timestamptz md5 mod now
    nth_value ntile num_nonnulls num_nulls numrange octet_length overlay percent_rank pg_input_is_valid pi position pow
    power quote_ident quote_literal quote_nullable radians rank regexp_count regexp_instr regexp_like regexp_match
    regexp_replace regexp_split_to_array regexp_substr repeat replace reverse right round row_number row_to_json rpad
    rtrim scale sha224 sha256 sha384 sha512 sign sin split_part sqrt starts_with string_to_array strpos substr substring
    tan timezone to_char to_date to_hex to_json to_jsonb to_number to_timestamp translate trim_array trim_scale trunc
    tsrange tstzrange upper upper_inc width_bucket"""
)
SYNTAX = names("all any array row some")
NAMED_AS_CALLED = names(
    """generate_series generate_subscripts json_object_keys jsonb_object_keys jsonb_path_query regexp_matches
    regexp_split_to_table string_to_table unnest"""
)
ELEMENTS = names("json_array_elements json_array_elements_text jsonb_array_elements jsonb_array_elements_text")
PAIRS = names("json_each json_each_text jsonb_each jsonb_each_text")
USUAL_TYPES = {
    r"text\b|character varying": "varchar",
    r"numeric(?=\()": "decimal",
    r"timestamp(\(\d\))? without time zone": "timestamp",
}
# Such a word alone, with a time of day, or as a bound of a range or a member of an array.
CLOCK_WORD = r"\b(now|today|tomorrow|yesterday)\b"
CLOCK_TEXT = rf"^\s*{CLOCK_WORD}\s*($|[\d,]|allballs)|\d:\d.*{CLOCK_WORD}|^\s*[\[({{].*{CLOCK_WORD}"
EACH = "(select r from (select {} as a) as s, lateral (select array(%s) as r) as l where a is not null)"


class Postgres(Dialect):
    """PostgreSQL's dialect."""

    name = "postgres"
    divides_whole_numbers = True
    managed_materializations = frozenset({"materialized_view"})  # a refresh would keep its first capsule
    tables_in_replays = managed_materializations  # one is filled anew whenever what it reads is replaced

    spellings = {
        "array": "array[{}]",
        "texts": "cast({} as text[])",
        "text": "cast({} as text)",
        "size": "cardinality({})",
        "slice": "({})[{}:{}]",
        "concat": "({})",
        "contains": "({} @> array[{}])",
        "sorted_set": EACH % "select distinct e from unnest(a) as e where e is not null order by 1",
        "sorted_texts": EACH % 'select distinct e collate "C" from unnest(a) as e where e is not null order by 1',
        "transform": EACH % "select {} from unnest(a) as e",
        "keep": EACH % "select e from unnest(a) as e where {}",
        "total": "(select sum(e) from unnest({}) as e)",
        "join": "array_to_string({}, {})",
        "sha256": "encode(sha256(convert_to({}, 'UTF8')), 'hex')",
        "digits": "cast({} as text)",
        "in_order": "string_agg(d, '' order by d collate \"C\")",
        "once": " offset 0",
        "from_hex": "cast(cast('x' || lpad({}, 16, '0') as bit(64)) as bigint)",
        "xor": "(({}) # ({}))",
        "collect": "array_agg(distinct {})",
        # An array cannot hold arrays of different lengths, so they are collected as text.
        "packed": "cast({} as text)",
        "merged": 'array(select e from (select distinct cast(p as text[]) collate "C" as path from unnest({}) as p) '
        "as paths, unnest(path) with ordinality as u (e, n) order by path, n)",
        "unnest": "unnest({})",
        "count_to": "array(select generate_series(1, {}))",
        "microseconds": "trunc(extract(epoch from {}) * 1000000)",  # no bigint, which cannot be infinite
        "encoded": "cast({} as text)",
        "dataset": "substring({} from '^(.*)@')",
        "type": "cast(pg_typeof({}) as text)",
        "number": "(select cast(t as float8) from cast({} as text) as t where pg_input_is_valid(t, 'float8'))",
    }
    struct_spelling = (", ", "jsonb_build_object({})")
    struct_types = {
        ("src_set", "ops", "prov_hash", "build", "route"): CAPSULE,
        ("run_id", "code_ref", "version", "ts"): BUILD,
    }
    concat_separator = " || "
    # `is not distinct from` cannot be hashed, but arrays hold NULLs equal. The `case` gives both sides one type.
    hashed_sameness = "array[case when true then {0} else {1} end] = array[case when false then {0} else {1} end]"
    row_id = "ctid"
    other_system_columns = names("xmin xmax cmin cmax tableoid")
    system_columns = other_system_columns | {row_id}

    table_functions = {
        **{name: (name,) for name in NAMED_AS_CALLED},
        **dict.fromkeys(ELEMENTS, ("value",)),
        **dict.fromkeys(PAIRS, ("key", "value")),
    }
    aggregates = AGGREGATES
    generators = NAMED_AS_CALLED | ELEMENTS
    volatile_literals = re.compile(CLOCK_TEXT, re.IGNORECASE)
    volatile_words = names("current_catalog current_role current_schema system_user")
    values_column = "column"
    sorts_by_columns_first = True
    has_symbol_operators = True
    folds_names = True
    alias_names_function_column = True
    types_constants_by_use = True
    functions_may_give_rows = True

    slices_to_an_index = True
    has_semi_joins = False
    samples_subqueries = False
    has_nested_values = False
    compares_all_types = False
    unordered_types = names("boolean uuid")

    def stored_name(self, name: str, *, quoted: bool) -> str:
        written = name.encode()
        return (written if quoted else written.lower())[:LONGEST_NAME].decode(errors="ignore")

    def usual_type(self, name: str) -> str:
        for theirs, usual in USUAL_TYPES.items():
            name = re.sub(f"^(?:{theirs})", usual, name)
        return name

    def quick_hash(self, values: Sequence[tuple[str, str]]) -> str:
        texts = ", ".join(f'cast({value} as varchar) collate "C"' for value, _ in values)
        return f"hashtextextended(cast([{texts}] as varchar), 0)"

    def is_built_in(self, function: str) -> bool:
        return any(function in known for known in (AGGREGATES, SCALARS, SYNTAX, self.generators))

    def column_name(self, expression: str) -> str | None:
        import sqlglot
        from sqlglot import exp

        try:
            value = sqlglot.parse_one(expression, self.name)
        except sqlglot.errors.SqlglotError:
            return None
        while isinstance(value, exp.Cast | exp.Paren):
            value = value.this
        if isinstance(value, exp.Column):
            return self.stored_name(value.name, quoted=value.this.quoted)
        called = re.match(r"(\w+)\s*\(", expression)
        is_call = isinstance(value, exp.Func | exp.Window | exp.Filter) and not isinstance(value, exp.Binary)
        named = called and is_call and called[1].lower() in {*AGGREGATES, *SCALARS, *self.generators, "coalesce"}
        return called[1].lower() if called and named else None
