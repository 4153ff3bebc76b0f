"""Tells whether Python code keeps to what can be watched: its inputs, its session, and libraries that only compute."""

import ast
import re
from collections.abc import Iterator

from breadcrumbs.sql.dialects import PORTABLE

MODULES = re.compile(
    r"__future__|bisect|collections|dataclasses|datetime|decimal|enum|fractions|functools|heapq|itertools|json|math"
    r"|numpy|operator|pandas|re|statistics|string|typing"
)
BUILTINS_THAT_REACH_OUT = re.compile(r"__\w+__|compile|eval|exec|getattr|globals|hash|id|input|locals|open|vars")
# The ways in which those modules, and DuckDB's relations, reach a file, the clock or chance.
REACHES_OUT = re.compile(
    r"__\w+__|read_\w+|load|loadtxt|genfromtxt|fromfile|fromregex|memmap|DataSource|Excel\w+|HDFStore|io|os|sys"
    r"|now|today|utcnow|astimezone|fromtimestamp|random|sample|samples|eval|attrgetter|methodcaller"
    r"|to_(?!(datetime|dict|df|frame|list|numeric|numpy|pandas|period|series|timedelta|timestamp)$)\w+"
    r"|write_\w+|save\w*|tofile|dump|create|create_view|insert_into"
)
SQL_THAT_REACHES_OUT = re.compile(r"\b(select|from|current_\w+)\b|^\s*(now|today)\s*$", re.IGNORECASE)
WATCHED_CALLS = ("sql", "query", "execute", "table")  # of the session
UNWATCHED_SESSION = "uses its session in a way that cannot be watched"


def unwatchable(code: str | bytes, *, session_is_watched: bool = False) -> str | None:
    """The first thing in the code whose result is not settled by its inputs, as "imports requests"."""
    try:
        tree = ast.parse(code)
    except SyntaxError:
        return "cannot be parsed"
    return next(_reaches(tree, session_is_watched), None)


def keeps_to_watched_calls(code: str) -> bool:
    """Whether a dbt Python model does nothing with its session but call WATCHED_CALLS."""
    return UNWATCHED_SESSION not in _reaches(ast.parse(code), session_is_watched=True)


def _reaches(tree: ast.Module, session_is_watched: bool) -> Iterator[str]:
    functions = (node for node in tree.body if isinstance(node, ast.FunctionDef) and node.name == "model")
    session = next((function.args.args[1].arg for function in functions if function.args.args[1:]), None)
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call) and _is_watched(node, session)]
    watched = {id(part) for call in calls for part in ast.walk(call)} if session_is_watched else set()
    receivers = {id(call.func.value) for call in calls if isinstance(call.func, ast.Attribute) and session_is_watched}
    comments = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            inside = f"{'.' * node.level}{node.module or ''}." if isinstance(node, ast.ImportFrom) else ""
            for path in (inside + alias.name for alias in node.names):
                module, *rest = path.split(".")
                if not MODULES.fullmatch(module) or any(name == "*" or REACHES_OUT.fullmatch(name) for name in rest):
                    yield f"imports {path}"
        elif isinstance(node, ast.Attribute) and REACHES_OUT.fullmatch(node.attr):
            yield f"uses .{node.attr}"
        elif isinstance(node, ast.Name) and _is_builtin_that_reaches_out(tree, node.id):
            yield f"uses {node.id}()"
        elif isinstance(node, ast.Name) and node.id == session and id(node) not in receivers:
            yield UNWATCHED_SESSION
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and id(node) not in watched | comments:
            yield from ["holds SQL that cannot be watched"] if _may_reach_out(node.value) else []


def _is_watched(call: ast.Call, session: str | None) -> bool:
    method = call.func
    on_session = isinstance(method, ast.Attribute) and isinstance(method.value, ast.Name) and method.value.id == session
    return on_session and isinstance(method, ast.Attribute) and method.attr in WATCHED_CALLS


def _is_builtin_that_reaches_out(tree: ast.Module, name: str) -> bool:
    """Whether the name is such a builtin, and not a variable called `id` or `input` that is never called."""
    if name == "__name__" or not BUILTINS_THAT_REACH_OUT.fullmatch(name):
        return False
    calls = (node.func for node in ast.walk(tree) if isinstance(node, ast.Call))
    stored = any(
        (isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Store))
        or (isinstance(node, ast.arg) and node.arg == name)
        for node in ast.walk(tree)
    )
    return not stored or any(isinstance(called, ast.Name) and called.id == name for called in calls)


def _may_reach_out(text: str) -> bool:
    """Whether a text may be SQL for a relation's `filter` or `project`, or a time such as "now" for pandas."""
    from breadcrumbs.sql.steps.binding.functions import unsteady_call

    calls_something = re.search(r"\w\(", text) is not None
    return bool(SQL_THAT_REACHES_OUT.search(text) or (calls_something and unsteady_call(PORTABLE, text)))
