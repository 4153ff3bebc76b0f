"""Keeps sqlglot from rewording a model.

sqlglot normalises what it parses, and some of that changes results: `j ->> 'a.b'` comes back as a path, `'\\d'` loses
its backslash, `a <=> b` becomes another operator. So literals, function names and unusual operators are swapped
for private-use characters before parsing, and swapped back when an expression is written out.
"""

import re
from collections.abc import Collection, Sequence

from sqlglot import Dialect, exp
from sqlglot.tokens import Token
from sqlglot.tokens import TokenType as T

from breadcrumbs.sql.dialects import dialect_named
from breadcrumbs.sql.steps.tree import Constant, Part

FIRST_OPERATOR, FIRST_CONSTANT, FIRST_PART = 0xE100, 0xF0000, 0x100000
NOTHING = "\ue000"
OPERATORS = ("->", "->>", "**", "^", "~", "!~", "~*", "~~", "~~*", "~~~", "^@", "<=>", "<->", "in")
OPERATOR_MARK = re.compile(" \\|\\| '([\ue100-\ue1ff])' \\|\\| ")
PART_MARK = re.compile("'([\U000f0000-\U000fffff])'|([\U00100000-\U0010ffff])")

STRINGS = {T.STRING, T.RAW_STRING, T.BYTE_STRING, T.HEREDOC_STRING, T.HEX_STRING, T.BIT_STRING, T.NATIONAL_STRING}
DATES = {T.DATE, T.TIME, T.TIMESTAMP, T.TIMESTAMPTZ, T.TIMESTAMPNTZ}
OPERAND_ENDS = {T.VAR, T.IDENTIFIER, T.R_PAREN, T.R_BRACKET, T.NUMBER, *STRINGS}
OPERAND_LEADS = {T.L_PAREN, T.COMMA, T.SELECT, T.WHERE, T.AND, T.OR, T.WHEN, T.THEN, T.ELSE, T.EQ, T.NOT, T.AMP}
UNIT = re.compile(r"(year|quarter|month|week|day|hour|minute|(milli|micro)?second|decade|century)s?", re.IGNORECASE)
TAKES_LAMBDA = re.compile(r"(list|array)_(transform|apply|filter|reduce)|apply|filter|reduce|columns", re.IGNORECASE)
OWN_SYNTAX = {"CAST", "TRY_CAST", "EXTRACT", "POSITION", "OVERLAY", "AND", "OR"}
MAY_HAVE_FROM = {"TRIM", "SUBSTRING", "SUBSTR"}


class StatementText:
    """One statement's text and tokens."""

    def __init__(self, sql: str, dialect: str, private: Collection[int] = ()) -> None:
        """Splits the SQL into tokens. A literal at one of the offsets in `private` is never shown."""
        self._private = private
        self.dialect, self.rules = dialect, dialect_named(dialect)
        self._engine = Dialect.get_or_raise(dialect)
        self.tokens = self._engine.tokenize(sql)
        while self.tokens and self.tokens[-1].token_type == T.SEMICOLON:
            sql = sql[: self.tokens.pop().start]
        self.sql = sql
        numbers = (one for one in self.tokens if one.token_type == T.NUMBER and self._is_private(one.start, one.end))
        listed = "|".join(re.escape(number.text) for number in numbers) or "(?!)"
        self._private_number = re.compile(rf"(?<![\w.])({listed})(?![\w.])")
        self._constants: list[tuple[Constant, str]] = []
        self._generator = self._engine.generator(comments=False, normalize_functions=False)

    def _is_private(self, first: int, last: int) -> bool:
        return any(first <= offset <= last for offset in self._private)

    def statements(self) -> list[exp.Expr | None]:
        return self._engine.parser().parse(self._masked(), self.sql)

    def parts(self, node: exp.Expr, bound: Sequence[Part] = ()) -> tuple[Part, ...]:
        """Writes the node's SQL, with its literals, and with `bound[n]` wherever it holds `placeholder(n)`."""
        text = self._generator.generate(node, copy=False).replace(f"'{NOTHING}' || ", "").replace(NOTHING, "")
        text = OPERATOR_MARK.sub(lambda mark: f" {OPERATORS[ord(mark[1]) - FIRST_OPERATOR]} ", text)
        parts: list[Part] = []
        for place, piece in enumerate(PART_MARK.split(text)):
            if piece and place % 3 == 0:
                split = enumerate(self._private_number.split(piece))
                parts += [Constant(text, private=True) if n % 2 else text for n, text in split if text]
            elif piece:
                code = ord(piece)
                parts.append(bound[code - FIRST_PART] if place % 3 == 2 else self._constants[code - FIRST_CONSTANT][0])
        return tuple(parts)

    def value(self, node: exp.Expr) -> str:
        """Gives the name of an identifier or function, or the text that a literal stands for."""
        name = node.name
        if len(name) == 1 and FIRST_CONSTANT <= ord(name) < FIRST_PART:
            return self._constants[ord(name) - FIRST_CONSTANT][1]
        return name.removesuffix(NOTHING)

    def _masked(self) -> list[Token]:
        tokens, masked, calls, at = self.tokens, [], [""], 0
        special_functions = self._engine.parser_class.FUNCTION_PARSERS
        while at < len(tokens):
            token, kind = tokens[at], tokens[at].token_type
            if (end := self._literal_end(at)) is not None:
                first, last = token.start, tokens[end].end
                private = self._is_private(first, last)
                self._constants.append((Constant(self.sql[first : last + 1], private), tokens[end].text))
                masked.append(_token(T.STRING, chr(FIRST_CONSTANT + len(self._constants) - 1), token))
                at = end
            elif self._is_unusual_operator(at, calls[-1]):
                mark = _token(T.STRING, chr(FIRST_OPERATOR + OPERATORS.index(token.text.lower())), token)
                masked += [_token(T.DPIPE, "||", token), mark, _token(T.DPIPE, "||", token)]
            elif kind == T.L_BRACKET and self._is_computed_subscript(at):
                masked += [token, _token(T.STRING, NOTHING, token), _token(T.DPIPE, "||", token)]
            elif self.kind(at + 1) == T.L_PAREN and token.text.upper() in special_functions and self._is_plain_call(at):
                masked.append(_token(T.VAR, token.text + NOTHING, token))
            else:
                token.text = self.rules.stored_name(token.text, quoted=kind == T.IDENTIFIER)
                token.comments = [exp.SQLGLOT_ANONYMOUS] if kind == T.R_PAREN else []
                masked.append(token)
            if kind == T.L_PAREN:
                calls.append(tokens[at - 1].text)
            elif kind == T.R_PAREN and len(calls) > 1:
                calls.pop()
            at += 1
        return masked

    def kind(self, at: int) -> T | None:
        return self.tokens[at].token_type if 0 <= at < len(self.tokens) else None

    def _literal_end(self, at: int) -> int | None:
        kind = self.kind(at)
        if kind in STRINGS:
            return at
        if kind in DATES and self.kind(at + 1) == T.STRING:
            return at + 1
        if kind != T.INTERVAL:
            return None
        end = at
        while self.kind(end + 1) in (T.STRING, T.NUMBER, T.VAR) and self._is_unit(end + 2):
            if self.kind(end + 1) == T.VAR and self.tokens[end + 1].text.lower() != "to":
                break
            end += 2
        return end if end > at else at + 1 if self.kind(at + 1) == T.STRING else None

    def _is_unit(self, at: int) -> bool:
        return self.kind(at) not in (None, T.IDENTIFIER, T.STRING) and bool(UNIT.fullmatch(self.tokens[at].text))

    def _is_unusual_operator(self, at: int, enclosing_call: str) -> bool:
        token = self.tokens[at]
        if token.token_type == T.IN:
            return self.kind(at + 1) == T.L_BRACKET and self.kind(at - 1) != T.NOT and self.kind(at - 2) != T.FOR
        if token.text not in OPERATORS or token.token_type == T.IDENTIFIER or not self.rules.has_symbol_operators:
            return False
        if token.token_type == T.ARROW and TAKES_LAMBDA.fullmatch(enclosing_call):
            return self.kind(at - 1) != T.R_PAREN and self.kind(at - 2) not in (T.COMMA, T.L_PAREN)
        return self.kind(at - 1) not in OPERAND_LEADS

    def _is_computed_subscript(self, at: int) -> bool:
        """Says whether `[` opens a computed index, which sqlglot may shift by one and not shift back."""
        return self.kind(at - 1) in OPERAND_ENDS and self.kind(at + 1) not in (T.NUMBER, T.R_BRACKET, T.COLON)

    def _is_plain_call(self, at: int) -> bool:
        name = self.tokens[at].text.upper()
        if name in OWN_SYNTAX or self.kind(at) != T.VAR:
            return False
        depth = 0
        for token in self.tokens[at + 1 :] if name in MAY_HAVE_FROM else ():
            depth += (token.token_type == T.L_PAREN) - (token.token_type == T.R_PAREN)
            if depth == 0 or (depth == 1 and token.token_type == T.FROM):
                return depth == 0
        return True


def placeholder(number: int) -> exp.Expr:
    return exp.Var(this=chr(FIRST_PART + number))


def _token(kind: T, text: str, at: Token) -> Token:
    return Token(kind, text, at.line, at.col, at.start, at.end)
