"""Hides the constants of a model's SQL that may be personal values, in the SQL itself and in a capsule's steps."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from breadcrumbs.sql.capsule import FOLDED
from breadcrumbs.sql.steps import Expr, Field, Output, Subquery, Values, walk
from breadcrumbs.sql.steps.tree import NUMBER, Constant, Part
from breadcrumbs.sql.steps.walk import defining_steps, made_of
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.state.ledger.builds import Record
from breadcrumbs.util.secrets import concealed

HIDDEN = "?"
# A step may be cut short in the middle of a quoted text.
QUOTED = r"'(?:[^'\\]|''|\\.)*\\?(?:'|$)|\"[^\"]*(?:\"|$)|\$(\w*)\$.*?(?:\$\1\$|$)"
LITERAL = re.compile(rf"{QUOTED}|(?<![\w.])\d[\d._]*(?:e[+-]?\d+)?", re.DOTALL | re.IGNORECASE)


@dataclass(frozen=True)
class Constants:
    """The constants of some models, as they were written. Only those that are seen to be harmless are shown."""

    harmless: frozenset[str] = frozenset()
    personal: frozenset[str] = frozenset()  # they meet a personal value, or become one
    is_guarded: bool = False  # some of the models read or make a personal column

    def shows(self, text: str) -> bool:
        return not self.is_guarded or (text in self.harmless and text not in self.personal)

    def in_step(self, step: str) -> str:
        """Hides them in an entry of `trace.ops`, which was written under the marks of its own day."""
        if step.startswith(FOLDED):
            return step
        return LITERAL.sub(lambda found: found[0] if self.shows(found[0]) else HIDDEN, step)


ALL_HIDDEN = Constants(is_guarded=True)


def constants_of(builds: Builds, records: Iterable[Record]) -> Constants:
    """Sorts the models' constants by the marks of `builds`."""
    models = [record for record in records if record.sql]
    if not any(builds.pii(one) for model in models for one in (model, *builds.inputs(model))):
        return Constants()
    found = {False: set[str](), True: set[str]()}
    for model in models:
        if output := builds.query(model).output:
            for text, is_personal in _constants(output, builds.pii(model)):
                found[is_personal].add(text)
        else:
            is_personal = any(map(builds.pii, (model, *builds.inputs(model))))
            found[is_personal].update(literal[0] for literal in LITERAL.finditer(model.sql or ""))
    return Constants(frozenset(found[False]), frozenset(found[True]), is_guarded=True)


def masked_sql(builds: Builds, record: Record) -> str | None:
    """Gives a model's SQL without personal constants, or values from the environment. None if it cannot be read.

    Where the model reads or makes a personal column, its comments go too.
    """
    sql = record.sql and concealed(record.sql, record.secrets, builds.dialect)
    constants = constants_of(builds, [record])
    return without_constants(sql, builds.dialect, constants.shows) if sql and constants.is_guarded else sql


def without_constants(sql: str, dialect: str, shows: Callable[[str], bool]) -> str | None:
    """Hides the comments of some SQL, and each constant that is not to be shown. None if it cannot be read."""
    from sqlglot import tokenize
    from sqlglot.errors import TokenError
    from sqlglot.tokens import TokenType

    from breadcrumbs.sql.steps.binding.verbatim import STRINGS

    try:
        tokens = tokenize(sql, dialect)
    except TokenError:
        return None
    parts, end = [], 0
    for token in tokens:
        text, between = sql[token.start : token.end + 1], sql[end : token.start]
        is_constant = token.token_type in (*STRINGS, TokenType.UNICODE_STRING, TokenType.NUMBER)
        parts.append(re.sub(r"\S(.*\S)?", "/* … */", between, flags=re.DOTALL))
        parts.append(HIDDEN if is_constant and not shows(text) else text)
        end = token.end + 1
    return "".join(parts)


def _constants(output: Output, marked: frozenset[str]) -> Iterator[tuple[str, bool]]:
    """Yields each constant, and whether it may be personal. It is followed from wherever it meets such a value."""
    origins = defining_steps(output.step)
    waiting: list[tuple[Part, bool]] = [(expr, False) for step in walk(output.step) for expr in step.expressions]
    waiting += [(f, True) for name, f in zip(output.names, output.fields, strict=True) if name.lower() in marked]
    waiting += [(f, True) for f in origins if f.pii]
    followed: set[Field] = set()
    while waiting:
        part, is_personal = waiting.pop()
        match part:
            case Expr():
                is_personal = is_personal or (part.pii and not part.separate)
                waiting += [(inner, is_personal) for inner in part.parts]
            case Subquery():
                waiting += [(operand, is_personal) for operand in part.operands]
                waiting += [(f, is_personal) for f in part.output.fields]
            case Field() if is_personal and part not in followed and (step := origins.get(part)):
                followed.add(part)
                own = [row[step.columns.index(part)] for row in step.rows] if isinstance(step, Values) else None
                waiting += [(expr, True) for expr in own or made_of(step, part)]
            case Constant():
                texts = (part.text, *(literal[0] for literal in LITERAL.finditer(part.text)))
                yield from ((text, is_personal) for text in texts if not part.private)
            case str():
                yield from ((number[0], is_personal) for number in NUMBER.finditer(part.lower()))
