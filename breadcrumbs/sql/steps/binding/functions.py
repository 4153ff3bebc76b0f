"""Tells which functions group rows, make rows, or may answer differently next time."""

import re
from collections.abc import Iterator

from sqlglot import Dialect, exp
from sqlglot.tokens import TokenType as T

from breadcrumbs.sql.dialects import dialect_named
from breadcrumbs.sql.dialects.base import names
from breadcrumbs.sql.steps.binding.verbatim import STRINGS, StatementText

# Answered without asking the engine, which takes 50 ms the first time.
COMMON_SCALARS = names("abs coalesce concat date_trunc greatest least length lower nullif round trim upper")
AGGREGATES = names("avg count grouping grouping_id max min sum")
GENERATORS = names("unnest unlist regexp_split_to_table generate_subscripts explode explode_outer")
WIDE_GENERATORS = names("posexplode posexplode_outer inline inline_outer stack json_tuple parse_url_tuple")
SYNTAX = names("coalesce ifnull try unnest unlist columns percentile_cont percentile_disc grouping grouping_id")
NOT_CALLS = names("cast try_cast extract if")
VOLATILE = names(
    """age ago curdate current_catalog current_database current_localtime current_localtimestamp current_query
    current_schema current_setting current_timezone currval gen_random_uuid get_current_time get_current_timestamp
    getdate getenv getvariable input_file_name monotonically_increasing_id nextval now rand randn random randstr
    shuffle spark_partition_id today transaction_timestamp txid_current uniform unix_timestamp uuid uuidv4 uuidv7
    current_connection_id current_query_id current_schemas current_transaction_id in_search_path pg_conf_load_time
    pg_postmaster_start_time setseed setval sleep_ms stats vector_type write_log clock_timestamp statement_timestamp
    timeofday random_normal"""
)
VOLATILE_WORDS = names(
    "current_date current_time current_timestamp current_user localtime localtimestamp session_user tablesample"
)


def is_aggregate(dialect: str, name: str) -> bool:
    if name in AGGREGATES or name in COMMON_SCALARS:
        return name in AGGREGATES
    return dialect_named(dialect).is_aggregate(name)


def is_known(dialect: str, name: str) -> bool:
    """Says whether a function is the engine's. A user's own may read tables, or the clock."""
    if name in COMMON_SCALARS or name in AGGREGATES or name in SYNTAX:
        return True
    return dialect_named(dialect).is_built_in(name)


def is_volatile(source: StatementText) -> bool:
    words, literals = VOLATILE_WORDS | source.rules.volatile_words, source.rules.volatile_literals
    return any(
        token.token_type == T.TABLE_SAMPLE
        or (token.text.lower() in words and token.token_type not in (T.STRING, T.IDENTIFIER))
        or (token.text.lower() in VOLATILE and source.kind(at + 1) == T.L_PAREN)
        or (token.token_type in STRINGS and literals is not None and literals.search(token.text) is not None)
        or (token.text.lower() == "sample" and source.kind(at - 1) == T.USING)
        for at, token in enumerate(source.tokens)
    )


def unsteady_call(dialect: str, text: str) -> str | None:
    """Names the first function in a piece of an expression, free of literals, that may answer otherwise next time."""
    for name, parenthesis in re.findall(r"(?<![\w.\"`])([a-z_]\w*)(\()?", text.lower()):
        if name in VOLATILE_WORDS | dialect_named(dialect).volatile_words or (parenthesis and name in VOLATILE):
            return name
        if parenthesis and name not in NOT_CALLS and not _is_type(dialect, name) and not is_known(dialect, name):
            return name
    return None


def _is_type(dialect: str, name: str) -> bool:
    return name.upper() in Dialect.get_or_raise(dialect).tokenizer_class.KEYWORDS


def calls_unknown(source: StatementText) -> bool:
    """Says whether unbound SQL calls an unknown function. A name before `(` may also be an alias with its columns."""
    defined = cte_names(source)
    return any(
        token.token_type == T.VAR
        and source.kind(at + 1) == T.L_PAREN
        and source.kind(at - 1) not in (T.ALIAS, T.R_PAREN, T.VAR, T.IDENTIFIER)
        and token.text.lower() not in defined | NOT_CALLS
        and not is_known(source.dialect, token.text.lower())
        for at, token in enumerate(source.tokens)
    )


def cte_names(source: StatementText) -> set[str]:
    return {source.tokens[at].text.lower() for at, _ in _cte_definitions(source)}


def cte_references(source: StatementText) -> set[int]:
    """Finds where each name begins that has a CTE of that name in sight. Elsewhere the name is a table's.

    >>> cte_references(StatementText("with t as (from t) from t", "duckdb"))
    {24}
    """
    tokens, found, depths = source.tokens, set[int](), [0]  # of the brackets that are open before each token
    for token in tokens:
        depths.append(depths[-1] + (token.token_type == T.L_PAREN) - (token.token_type == T.R_PAREN))
    for name, body in _cte_definitions(source):
        depth = depths[name]
        openers = (at for at in range(name, -1, -1) if depths[at] == depth and source.kind(at) == T.WITH)
        recursive, in_sight = source.kind(next(openers, name) + 1) == T.RECURSIVE, False
        for at in range(body + 1, len(tokens)):
            if depths[at] < depth:
                break
            # A recursive one sees itself only after its `union`.
            in_sight |= depths[at] == depth or (recursive and source.kind(at) == T.UNION)
            if in_sight and tokens[at].text.lower() == tokens[name].text.lower():
                found.add(tokens[at].start)
    return found


def _cte_definitions(source: StatementText) -> Iterator[tuple[int, int]]:
    """Yields the places, among the tokens, of each CTE's name and of the bracket that opens its query."""
    tokens = source.tokens
    for at in range(len(tokens)):
        if source.kind(at - 1) in (T.WITH, T.RECURSIVE, T.COMMA):
            after = at + 1
            while source.kind(at + 1) == T.L_PAREN and source.kind(after - 1) not in (T.R_PAREN, None):
                after += 1
            hinted = after + 1 < len(tokens) and tokens[after + 1].text.lower() in ("not", "materialized")
            if source.kind(after) in (T.ALIAS, T.USING) and (source.kind(after + 1) in (T.L_PAREN, T.KEY) or hinted):
                brackets = (place for place in range(after + 1, len(tokens)) if source.kind(place) == T.L_PAREN)
                yield at, next((place for place in brackets if source.kind(place - 1) != T.KEY), len(tokens))


def function_name(source: StatementText, node: exp.Expr) -> str:
    """Gives the lower-case name of the function that a node calls, or nothing if it is no call."""
    return source.value(node).lower() if isinstance(node, exp.Anonymous) else ""
