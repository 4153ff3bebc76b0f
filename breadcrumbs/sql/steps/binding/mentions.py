"""Finds, from its tokens, the tables and names in SQL that cannot be followed."""

from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache

from sqlglot.errors import TokenError
from sqlglot.tokens import TokenType as T

from breadcrumbs.sql.steps.binding.functions import cte_references
from breadcrumbs.sql.steps.binding.verbatim import StatementText
from breadcrumbs.sql.steps.binding.versions import version_after
from breadcrumbs.sql.steps.query import Mention, Table, Tables
from breadcrumbs.sql.text import Relation

PIVOTS = {T.PIVOT, T.UNPIVOT}
BEFORE_TABLE = {T.FROM, T.JOIN, T.LATERAL, *PIVOTS}
DESCRIBING = {T.DESCRIBE, T.DESC, T.SHOW, T.SUMMARIZE}
BEFORE_STAR = {T.SELECT, T.DISTINCT, T.COMMA, T.ALL}
BEFORE_QUERY = {None, T.L_PAREN, T.R_PAREN, T.UNION, T.EXCEPT, T.INTERSECT, T.ALL, T.DISTINCT}
CLAUSES = {T.SELECT, T.WHERE, T.GROUP_BY, T.HAVING, T.QUALIFY, T.ORDER_BY, T.WITH, T.VALUES, T.WINDOW}


def find_mentions(source: StatementText, tables: Tables) -> tuple[tuple[Mention, ...], str | None]:
    """Finds the known tables that the SQL names, and the first other thing that it reads."""
    tokens, ctes, found, outside = source.tokens, cte_references(source), [], []
    for at in _table_places(source):
        end = at
        while source.kind(end + 1) == T.DOT and end + 2 < len(tokens):
            end += 2
        name, schema, catalog = [*(part.text for part in reversed(tokens[at : end + 1 : 2])), "", ""][:3]
        if source.kind(end + 1) == T.L_PAREN:
            outside += [] if name.lower() in source.rules.table_functions else [f"{name}()"]
        elif not schema and tokens[at].start in ctes:
            continue
        elif table := tables(Relation(schema, name, catalog or None)):
            version = version_after(source.sql, source.rules.name, tokens[end].end + 1)
            stop = tokens[end].end + 1 + len(version)
            while end + 1 < len(tokens) and tokens[end + 1].start < stop:
                end += 1
            aliased = source.kind(end + 1) in (T.ALIAS, T.VAR, T.IDENTIFIER) and not _is_join_word(source, end + 1)
            found.append(Mention(table, tokens[at].start, stop, aliased or _is_described(source, at), version))
        else:
            outside.append(f"{schema}.{name}" if schema else name)
    return tuple(found), next(iter(outside), None)


def _table_places(source: StatementText) -> Iterator[int]:
    in_from: list[bool | None] = [False]  # for each open bracket; None where `from` is part of a function
    for at, token in enumerate(source.tokens):
        kind, before = token.token_type, source.kind(at - 1)
        expected = before in BEFORE_TABLE or before in (T.COMMA, T.L_PAREN)
        if kind in (T.L_PAREN, T.L_BRACKET, T.L_BRACE):
            own_syntax = source.tokens[at - 1].text.lower() in ("extract", "trim", "substring", "substr", "overlay")
            in_from.append(None if own_syntax else bool(in_from[-1]) and expected and before not in PIVOTS)
        elif kind in (T.R_PAREN, T.R_BRACKET, T.R_BRACE) and len(in_from) > 1:
            in_from.pop()
        elif kind in CLAUSES or kind in PIVOTS or kind == T.FROM:
            if in_from[-1] is not None and before != T.DISTINCT:
                in_from[-1] = kind not in CLAUSES
        elif _is_whole_query(source, at + 1):
            continue  # its keyword
        elif (in_from[-1] and expected and kind != T.LATERAL) or _is_named_alone(source, at):
            yield at
        elif kind == T.ON and any(earlier.token_type in PIVOTS for earlier in source.tokens[max(at - 8, 0) : at]):
            in_from[-1] = False


def _is_named_alone(source: StatementText, at: int) -> bool:
    return _is_described(source, at) or _is_whole_query(source, at)


def _is_whole_query(source: StatementText, at: int) -> bool:
    """Whether the token starts the table's name in the query `table t`."""
    is_name = source.kind(at) in (T.VAR, T.IDENTIFIER)
    return is_name and source.kind(at - 1) == T.TABLE and source.kind(at - 2) in BEFORE_QUERY


def _is_described(source: StatementText, at: int) -> bool:
    """Whether the token starts the table's name in `(describe t)`, where no alias may follow."""
    is_name = source.kind(at) in (T.VAR, T.IDENTIFIER)
    return is_name and source.kind(at - 1) in DESCRIBING and source.kind(at - 2) == T.L_PAREN


@lru_cache(maxsize=4)
def words(sql: str, dialect: str) -> frozenset[str]:
    return frozenset(token.text.lower() for token in StatementText(sql, dialect).tokens if token.token_type != T.STRING)


def spelling(sql: str, dialect: str) -> list[str]:
    """Lists the tokens as they were written, without the layout and comments between them."""
    try:
        return [sql[token.start : token.end + 1] for token in StatementText(sql, dialect).tokens]
    except TokenError:
        return [sql]


def reads_rowid(source: StatementText, tables: Collection[Table]) -> bool:
    """Whether the SQL seems to read the engine's row numbers, which a patch changes and a rebuild changes back."""
    declared = [{column.name.lower() for column in table.columns} for table in tables] or [set()]
    system = source.rules.system_columns - set.intersection(*declared)
    return any(token.text.lower() in system and token.token_type != T.STRING for token in source.tokens)


def takes_whole_rows(sql: str, dialect: str, mentions: Sequence[Mention]) -> bool:
    """Whether a column that one of the tables gained might get into a natural join, or into a row as a value."""
    source = StatementText(sql, dialect)
    aliases, uses = {_alias(source, mention) for mention in mentions}, 0
    for at, token in enumerate(source.tokens):
        if token.text.lower() in aliases and token.token_type != T.STRING and source.kind(at - 1) != T.DOT:
            is_starred = (source.kind(at + 2), source.kind(at + 3)) == (T.STAR, T.R_PAREN)
            is_mention = any(mention.start <= token.start < mention.end for mention in mentions)
            uses += (source.kind(at + 1) != T.DOT or is_starred) and not is_mention
    return uses > sum(mention.aliased for mention in mentions) or "natural" in words(sql, dialect)


def sample_after(sql: str, dialect: str, mention: Mention) -> tuple[int, int] | None:
    """Finds where the table's `tablesample` clause, which follows any alias, begins and ends."""
    source = StatementText(sql, dialect)
    tokens = source.tokens
    at = next((at for at, token in enumerate(tokens) if token.start >= mention.end), len(tokens))
    if mention.aliased:
        at = _past_brackets(source, at + 1 + (source.kind(at) == T.ALIAS))
    if source.kind(at) != T.TABLE_SAMPLE:
        return None
    end = _past_brackets(source, next((n for n in range(at, len(tokens)) if source.kind(n) == T.L_PAREN), at + 1))
    if end < len(tokens) and tokens[end].text.lower() == "repeatable":
        end = _past_brackets(source, end + 1)
    return tokens[at].start, tokens[end - 1].end + 1


def _past_brackets(source: StatementText, at: int) -> int:
    """Skips the pair of brackets that opens at this token, if one does."""
    depth = 0
    while source.kind(at) == T.L_PAREN or (depth and source.kind(at)):
        depth += (source.kind(at) == T.L_PAREN) - (source.kind(at) == T.R_PAREN)
        at += 1
        if not depth:
            break
    return at


def qualifies(sql: str, dialect: str, mention: Mention, column: str) -> bool:
    """Whether the SQL names the column with this table's alias in front."""
    source = StatementText(sql, dialect)
    texts, wanted = [token.text.lower() for token in source.tokens], [_alias(source, mention), ".", column]
    return any(texts[at : at + 3] == wanted for at in range(len(texts)))


def is_unqualified(sql: str, dialect: str, column: str) -> bool:
    """Whether the SQL anywhere names the column with no table in front."""
    source = StatementText(sql, dialect)
    return any(
        token.text.lower() == column and token.token_type != T.STRING and source.kind(at - 1) not in (T.DOT, T.ALIAS)
        for at, token in enumerate(source.tokens)
    )


def schema_qualifiers(sql: str, dialect: str, mentions: Sequence[Mention]) -> Iterator[tuple[int, int]]:
    """Finds the `schema.` of each `schema.table.column`, with any catalog in front of it."""
    source = StatementText(sql, dialect)
    tokens, names = source.tokens, {(m.table.relation.schema.lower(), m.table.relation.name.lower()) for m in mentions}
    for at in range(len(tokens) - 4):
        dotted = source.kind(at + 1) == source.kind(at + 3) == T.DOT
        if dotted and (tokens[at].text.lower(), tokens[at + 2].text.lower()) in names:
            yield tokens[at - 2 if source.kind(at - 1) == T.DOT else at].start, tokens[at + 2].start


def stars_over(sql: str, dialect: str, mentions: Sequence[Mention]) -> Iterator[tuple[int, list[Mention]]]:
    """Yields the end of each unadorned `*` or `t.*` in a select list, with the mentions that it expands."""
    source = StatementText(sql, dialect)
    tokens, selects, select_of = source.tokens, [-1], {}
    for at, token in enumerate(tokens):
        if token.token_type == T.L_PAREN:
            selects.append(-1)
        elif token.token_type == T.R_PAREN and len(selects) > 1:
            selects.pop()
        elif token.token_type == T.SELECT:
            selects[-1] = at
        select_of[token.start] = selects[-1]
    aliases = {mention: _alias(source, mention) for mention in mentions}
    for at, token in enumerate(tokens):
        if token.token_type != T.STAR or source.kind(at + 1) not in (T.COMMA, T.FROM):
            continue
        over = [mention for mention in mentions if select_of[mention.start] == select_of[token.start]]
        if source.kind(at - 1) == T.DOT:
            over = [mention for mention in over if aliases[mention] == tokens[at - 2].text.lower()]
        if over and source.kind(at - 1) in (*BEFORE_STAR, T.DOT):
            yield token.end + 1, over


@lru_cache(maxsize=4)
def table_queries(sql: str, dialect: str) -> dict[int, int]:
    """Finds where each query of the form `table t` begins, by where its `t` does."""
    source = StatementText(sql, dialect)
    return {t.start: source.tokens[at - 1].start for at, t in enumerate(source.tokens) if _is_whole_query(source, at)}


def _alias(source: StatementText, mention: Mention) -> str:
    after = (token for token in source.tokens if token.start >= mention.end and token.token_type != T.ALIAS)
    return (next(after).text if mention.aliased else mention.table.relation.name).lower()


def _is_join_word(source: StatementText, at: int) -> bool:
    return source.kind(at) == T.VAR and source.tokens[at].text.lower() in ("positional", "asof", "at")
