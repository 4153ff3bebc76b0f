"""Translates our SQL into PostgreSQL's dialect, where sqlglot alone would change or refuse it."""

import functools
import re
from collections.abc import Callable
from typing import Any

import sqlglot
from sqlglot import exp

from breadcrumbs.errors import EngineError
from breadcrumbs.sql.dialects.postgres import Postgres
from breadcrumbs.sql.text import literal

Type = exp.DataType.Type
ANY_NUMERIC = "any_numeric"  # stands for `numeric` without a precision, which DuckDB would take for decimal(18,3)
SPELLINGS = Postgres.spellings
CALLS = {
    "hash": "hash_record_extended(row({}), 0)",
    "epoch_us": SPELLINGS["microseconds"],
    "list_position": "array_position({})",
}
# What DuckDB's `trim` takes off, and what RE2's classes hold. PostgreSQL's go by the collation.
SPACES = " \u00a0\u1680\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
CLASSES = {r"\d": "0-9", r"\s": r" \t\n\f\r", r"\w": "0-9A-Za-z_"}
PIECES = re.compile(r"\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]])*\]|.", re.DOTALL)  # of a regular expression


@functools.lru_cache(maxsize=256)
def translate(sql: str) -> str:
    try:
        duckdb = sqlglot.Dialect.get_or_raise("duckdb")
        tokens = duckdb.tokenize(sql)
        for token, following in zip(tokens, [*tokens[1:], None], strict=True):
            is_bare = following is None or following.token_type != sqlglot.TokenType.L_PAREN
            if token.token_type == sqlglot.TokenType.DECIMAL and token.text == "numeric" and is_bare:
                token.token_type, token.text = sqlglot.TokenType.VAR, ANY_NUMERIC
        [tree] = duckdb.parser().parse(tokens, sql)
    except (sqlglot.errors.SqlglotError, ValueError) as error:
        raise EngineError(f"Cannot translate for PostgreSQL: {error}") from error
    assert tree is not None
    whole = exp.Paren(this=tree)  # so that the root can be replaced too
    for select in whole.find_all(exp.Select):
        _group_by_all(select)
        _compute_once(select)
    for node in reversed(list(tree.dfs())):  # children first
        if (rule := RULES.get(type(node))) and (written := rule(node)) is not None:
            node.replace(_verbatim(node, written))
    return _sql(whole.this)


def _verbatim(node: exp.Expr, text: str) -> exp.Expr:
    """Gives a node that may stand where this one does, and is written as the text."""
    if isinstance(node, exp.DataType):
        return exp.DataType(this=Type.USERDEFINED, kind=text)
    return exp.Column(this=exp.Var(this=text))


def _sql(node: exp.Expr) -> str:
    return node.sql("postgres", copy=False, comments=False)


def _group_by_all(select: exp.Select) -> None:
    if (group := select.args.get("group")) and group.args.get("all"):
        keys = [n for n, item in enumerate(select.expressions, 1) if not item.find(exp.AggFunc)]
        select.set("group", exp.Group(expressions=list(map(exp.Literal.number, keys))))


def _compute_once(select: exp.Select) -> None:
    """Adds `offset 0` to a costly subquery, or PostgreSQL would copy its expressions to each use."""
    is_costly = any(item.find(exp.TryCast, exp.RegexpLike, exp.RegexpReplace) for item in select.expressions)
    if is_costly and isinstance(select.parent, exp.Subquery) and not select.args.get("offset"):
        select.set("offset", exp.Offset(expression=exp.Literal.number(0)))


def _type(node: exp.DataType) -> str | None:
    if node.this == Type.STRUCT:
        return Postgres.struct_types.get(tuple(member.name for member in node.expressions), "jsonb")
    if node.this == Type.USERDEFINED and _sql(node).lower() == ANY_NUMERIC:
        return "numeric"
    if node.this == Type.ARRAY:
        return f"{_sql(node.expressions[0])}[]"
    return {Type.VARCHAR: "text", Type.TIMESTAMPNTZ: "timestamp", Type.FLOAT: "real"}.get(node.this)


def _cast(node: exp.Cast) -> str:
    return f"cast({_sql(node.this)} as {_sql(node.args['to'])})"


def _try_cast(node: exp.TryCast) -> str:
    text, type_ = f"cast({_sql(node.this)} as text)", _sql(node.args["to"])
    tried = f"cast(case when pg_input_is_valid({text}, {literal(type_)}) then {text} end as {type_})"
    return f"nullif({tried}, 'NaN')" if type_.lower().startswith("decimal") else tried


def _struct(node: exp.Struct) -> str | None:
    members = {member.name: _sql(member.expression) for member in node.expressions}
    if type_ := Postgres.struct_types.get(tuple(members)):
        return f"cast(row({', '.join(members.values())}) as {type_})"
    if isinstance(node.parent, exp.ArgMin | exp.ArgMax):
        return f"row({', '.join(members.values())})"
    # Written out, since PostgreSQL's own functions take 50 members, or reorder them.
    pairs = (
        f"to_json(cast({literal(name)} as text)) || ':' || coalesce(cast(to_json({value}) as text), 'null')"
        for name, value in members.items()
    )
    return f"cast('{{' || array_to_string(array[{', '.join(pairs)}], ',') || '}}' as json)"


def _same(node: exp.NullSafeEQ) -> str | None:
    if not isinstance(node.find_ancestor(exp.Join, exp.Where, exp.Select), exp.Join | exp.Where):
        return None
    sides = node.this, node.expression
    if not all(isinstance(side, exp.Column) and side.table for side in sides):
        return None
    return f"({Postgres.hashed_sameness.format(*map(_sql, sides))} and {_sql(node.copy())})"


def _extreme(node: exp.ArgMax | exp.ArgMin) -> str:
    value, order = _sql(node.this), _sql(node.expression) + (" desc" if isinstance(node, exp.ArgMax) else "")
    return f"(array_agg({value} order by {order} nulls last) filter (where {value} is not null))[1]"


def _pattern(node: exp.Expr) -> str:
    """Rewrites what RE2 has, and PostgreSQL's regular expressions lack."""
    if not node.is_string:
        return _sql(node)
    escapes = {"z": r"\Z", "b": r"\y", "B": r"\Y"}
    pattern = re.sub(r"\\(.)", lambda found: escapes.get(found[1], found[0]), node.name.removeprefix("(?s)"))
    pattern = pattern.replace("(?:(?s)", "(?:")
    while (start := pattern.find("(?i:")) >= 0:
        depth, rest = 1, ""
        for piece in PIECES.findall(pattern[start + 4 :]):
            depth += bool(depth) * ((piece == "(") - (piece == ")"))
            rest += f"[{piece.lower()}{piece.upper()}]" if depth and piece.isalpha() else piece
        pattern = f"{pattern[:start]}(?:{rest}"
    return literal("".join(_as_in_re2(piece, spans_lines="(?s)" in node.name) for piece in PIECES.findall(pattern)))


def _as_in_re2(piece: str, *, spans_lines: bool) -> str:
    if piece.startswith("["):
        return re.sub(r"\\.", lambda found: CLASSES.get(found[0], found[0]), piece)
    if members := CLASSES.get(piece.lower()):
        return f"[{'^' * piece.isupper()}{members}]"
    return r"[^\n]" if piece == "." and not spans_lines else piece


def _trim(node: exp.Trim) -> str | None:
    function = {"LEADING": "ltrim", "TRAILING": "rtrim"}.get(node.args.get("position") or "", "btrim")
    return None if node.expression else f"{function}({_sql(node.this)}, {literal(SPACES)})"


def _extract(node: exp.RegexpExtract) -> str:
    text, group = _sql(node.this), _sql(node.args.get("group") or exp.Literal.number(0))
    return f"coalesce(regexp_substr({text}, {_pattern(node.expression)}, 1, 1, '', {group}), left({text}, 0))"


def _replace(node: exp.RegexpReplace) -> str:
    rest = "".join(f", {_sql(node.args[name])}" for name in ("replacement", "modifiers") if node.args.get(name))
    return f"regexp_replace({_sql(node.this)}, {_pattern(node.expression)}{rest})"


def _filter(node: exp.ArrayFilter) -> str:
    name, test = node.expression.expressions[0].name, _sql(node.expression.this)
    return f"array(select {name} from unnest({_sql(node.this)}) as {name} where {test})"


def _flatten(node: exp.Flatten) -> str | None:
    if isinstance(node.this, exp.ArrayAgg):
        return SPELLINGS["merged"].format(f"array_agg(cast({_sql(node.this.this)} as text))")
    return None


def _joined(node: exp.ConcatWs) -> str | None:
    """Joins 100 or more texts as an array, since a function takes no more arguments."""
    separator, *texts = (f"cast({_sql(part)} as text)" for part in node.expressions)
    return f"array_to_string(array[{', '.join(texts)}], {separator})" if len(texts) >= 100 else None


def _unknown(node: exp.Anonymous) -> str | None:
    arguments = ", ".join(map(_sql, node.expressions))
    return CALLS[node.name.lower()].format(arguments) if node.name.lower() in CALLS else None


def _spelt(template: str) -> Callable[[exp.Expr], str]:
    return lambda node: template.format(
        *(_sql(node.args[name]) for name in ("this", "expression") if name in node.args)
    )


RULES: dict[type, Callable[[Any], str | None]] = {
    exp.DataType: _type,
    exp.Cast: _cast,
    exp.TryCast: _try_cast,
    exp.Struct: _struct,
    exp.NullSafeEQ: _same,
    exp.ArgMax: _extreme,
    exp.ArgMin: _extreme,
    exp.RegexpLike: lambda node: f"({_sql(node.this)} ~ {_pattern(node.expression)})",
    exp.RegexpFullMatch: lambda node: f"({_sql(node.this)} ~ ('^(?:' || {_pattern(node.expression)} || ')$'))",
    exp.RegexpExtract: _extract,
    exp.RegexpReplace: _replace,
    exp.Trim: _trim,
    exp.ArrayFilter: _filter,
    exp.ConcatWs: _joined,
    exp.Flatten: _flatten,
    exp.Anonymous: _unknown,
    exp.Array: lambda node: None if node.expressions else "'{}'",
    exp.IgnoreNulls: _spelt("{}"),  # which `any_value` does by itself
    exp.AnyValue: _spelt("any_value({})"),
    exp.ArrayContains: _spelt("({1} = any({0}))"),
    exp.ArrayDistinct: _spelt("array(select distinct e from unnest({}) as e where e is not null)"),
    exp.ArraySort: _spelt('array(select e from unnest({}) as e order by e collate "C")'),
    exp.Contains: _spelt("(strpos({}, {}) > 0)"),
    exp.Encode: lambda node: f"convert_to({_sql(node.this)}, 'UTF8')",
    # Delivered text sorts by its bytes, under which only ASCII has a case.
    exp.Lower: _spelt('lower(({}) collate "default")'),
    exp.Upper: _spelt('upper(({}) collate "default")'),
    exp.SHA2: lambda node: SPELLINGS["sha256"].format(_sql(node.this)),
    exp.UnixToTime: lambda node: f"(timestamp 'epoch' + ({_sql(node.this)}) * interval '1 millisecond')",
    exp.Drop: lambda node: node.set("cascade", node.kind != "SCHEMA" or node.args.get("cascade")),
}


def only_reads(sql: str) -> bool:
    try:
        trees = [tree for tree in sqlglot.parse(sql, "postgres") if tree]
    except sqlglot.errors.SqlglotError as error:
        raise EngineError(str(error)) from error
    return len(trees) == 1 and isinstance(trees[0], exp.Query | exp.Values) and not trees[0].find(exp.DML, exp.Into)
