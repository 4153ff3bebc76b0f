"""Writes the reference pages that come from the code: commands, settings and the Python interface."""

import ast
import dataclasses
import importlib
import inspect
import json
import re
import textwrap
import types
import typing
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import click
import pydantic

import breadcrumbs
from breadcrumb_assets import build_defs
from breadcrumb_assets.cli.main import COMMANDS, JOBS, main
from breadcrumbs import errors, explain
from breadcrumbs.declared.options import ModelOptions, SourceOptions
from breadcrumbs.declared.settings import Settings
from breadcrumbs.explain.explanation import Explanation
from breadcrumbs.project import Project
from breadcrumbs.state.history.terms import Terms
from breadcrumbs.util import results

FOLDER = Path(__file__).parent / "reference"
NOTICE = "<!-- `make docs` writes this page from the code. Edit the docstrings, and not this file. -->"
EVERY_COMMANDS = ("project", "target", "as_json")
SETTINGS: dict[str, type[pydantic.BaseModel]] = {
    "breadcrumbs.yml": Settings,
    "A model": ModelOptions,
    "A source without a contract": SourceOptions,
    "A contract": Terms,
}
METHODS: dict[str, Any] = {
    name: method for command in COMMANDS if (method := getattr(Project, name := command.replace("-", "_"), None))
}
KINDS = {str: "text", int: "number", float: "number", bool: "true or false", tuple: "list", list: "list", dict: "map"}


def pages() -> dict[str, str]:
    """Gives each page's text, by its file's name."""
    written = {"commands.md": _commands(), "settings.md": _settings(), "python.md": _python()}
    return {name: "\n\n".join([NOTICE, *filter(None, parts)]) + "\n" for name, parts in written.items()}


def _commands() -> Iterator[str]:
    yield "# Commands"
    yield _prose(main.help or "").partition("\f")[2].strip()
    for job, names in JOBS.items():
        yield f"## {job}"
        for name in names:
            command = main.get_command(click.Context(main), name)
            assert command is not None
            yield from _command(name, command)


def _command(name: str, command: click.Command) -> Iterator[str]:
    context = click.Context(command, info_name=name)
    said, _, details = _prose(command.help or "").partition("\f")
    options = [one for one in command.params if isinstance(one, click.Option) and one.name not in EVERY_COMMANDS]
    records = filter(None, (one.get_help_record(context) for one in options))
    yield f"### {name}"
    yield f"`breadcrumbs {name} {' '.join(command.collect_usage_pieces(context))}`"
    yield _escaped(said.strip())
    yield _table(("Option", "Does"), [(f"`{flags}`", _escaped(" ".join(text.split()))) for flags, text in records])
    yield details.strip()
    if (method := METHODS.get(name.replace("-", "_"))) and (kinds := _classes_in(_hints(method)["return"])):
        linked = " or ".join(f"[{kind.__name__}](python.md#{kind.__name__.lower()}-result)" for kind in kinds)
        is_list = typing.get_origin(_hints(method)["return"]) is results.Rows
        yield f"The JSON's keys are those of {'each ' * is_list}{linked}."


def _settings() -> Iterator[str]:
    yield "# Settings"
    yield "Those of a model or a source go under its `meta.breadcrumbs`, in dbt's YAML."
    shown: set[type] = set()
    for title, model in SETTINGS.items():
        yield f"## {title}"
        yield from _model(model, "", shown)


def _model(model: type[pydantic.BaseModel], path: str, shown: set[type]) -> Iterator[str]:
    shown.add(model)
    fields = {field.alias or name: field for name, field in model.model_fields.items()}
    yield _prose(model.__doc__ or "")
    rows = [(f"`{name}`", _kind(one.annotation), _default(one), one.description or "") for name, one in fields.items()]
    yield _table(("Setting", "Takes", "Default", "Means"), rows)
    for name, field in fields.items():
        for inner in _classes_in(field.annotation):
            if issubclass(inner, pydantic.BaseModel) and inner not in shown:
                yield f"### {path}{name}"
                yield from _model(inner, f"{path}{name}.", shown)


def _kind(annotation: Any) -> str:
    origin, given = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Literal:
        return ", ".join(f"`{json.dumps(one).strip(chr(34))}`" for one in given)
    if origin is typing.Annotated:
        return _kind(given[0])
    if origin in (typing.Union, types.UnionType):
        return ", ".join(dict.fromkeys(_kind(one) for one in given if one is not types.NoneType))
    return KINDS.get(origin or annotation) or ("map" if _classes_in(annotation) else annotation.__name__.lower())


def _default(field: pydantic.fields.FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    if isinstance(value, pydantic.BaseModel) or value in (None, "", (), [], {}):
        return ""
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def _python() -> Iterator[str]:
    yield "# Python"
    yield _prose(breadcrumbs.__doc__ or "")
    yield from _function("### breadcrumbs.open", breadcrumbs.open)
    yield "## Methods of a project"
    yield "Their arguments are those of [the commands](commands.md). Dates may be ISO text."
    for name, method in METHODS.items():
        yield from _function(f"### {name}", method)
    yield "## Rows and frames"
    for base in (results.Result, results.Table, results.Rows, results.Page):
        yield from _class(base)
    yield "## Results"
    waiting = [kind for method in METHODS.values() for kind in _classes_in(_hints(method)["return"])]
    for kind in waiting:  # which grows as it is read
        waiting += [
            one for hint in typing.get_type_hints(kind).values() for one in _classes_in(hint) if one not in waiting
        ]
    for kind in dict.fromkeys(waiting):
        yield from (f"### {kind.__name__} (result)", _prose(kind.__doc__ or ""), _code("\n".join(_fields(kind))))
    yield "## One explanation, step by step"
    yield "These are in `breadcrumbs.explain`. A `Project` is `breadcrumbs.project.Project(directory, target)`."
    for function in (explain.explain, explain.open_explanation, Project.warehouse, explain.row_token_sql):
        yield from _function(f"### {function.__qualname__}()", function)
    yield from (*_class(explain.Cell), *_class(Explanation))
    yield "## Dagster"
    yield from _function("### breadcrumb_assets.build_defs", build_defs)
    yield "## Errors"
    raised = (one for one in vars(errors).values() if isinstance(one, type) and issubclass(one, Exception))
    yield _table(("In `breadcrumbs.errors`", "Means"), [(f"`{one.__name__}`", one.__doc__ or "") for one in raised])


def _function(heading: str, function: Callable[..., Any]) -> Iterator[str]:
    yield from (heading, _code(_signature(function)), _prose(function.__doc__ or ""))


def _class(kind: type) -> Iterator[str]:
    yield from (f"### {kind.__name__}", _prose(kind.__doc__ or ""))
    yield _code("\n".join(_fields(kind))) if dataclasses.is_dataclass(kind) else ""
    methods = (one for name, one in vars(kind).items() if inspect.isfunction(one) and one.__doc__ and name[0] != "_")
    yield "\n".join(
        f"- `{' '.join(_signature(one).split())}`: {' '.join((one.__doc__ or '').split())}" for one in methods
    )


def _signature(function: Callable[..., Any]) -> str:
    [node] = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    assert isinstance(node, ast.FunctionDef) and node.returns
    node.args.args = [one for one in node.args.args if one.arg != "self"]
    for one in (*node.args.args, *node.args.kwonlyargs):
        one.annotation = one.annotation and _unquoted(one.annotation)
    written = f"{node.name}({ast.unparse(node.args)}) -> {ast.unparse(_unquoted(node.returns))}"
    unbroken = re.sub(r"(?<!,) ", "\0", written.replace("=", " = "))
    return textwrap.fill(unbroken, 100, subsequent_indent="    ", break_long_words=False).replace("\0", " ")


def _unquoted(node: ast.expr) -> ast.expr:
    return (
        ast.parse(node.value, mode="eval").body
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
        else node
    )


def _fields(kind: type) -> Iterable[str]:
    """Gives each field of a dataclass as it is declared, with its comment."""
    declared = {}
    for owner in filter(dataclasses.is_dataclass, reversed(kind.__mro__)):
        for name, hint, comment in re.findall(
            r"^    (\w+): (.+?)(?: = .*?)?(  # .*)?$", inspect.getsource(owner), re.M
        ):
            declared[name] = f"{name}: {hint}{comment}"
    return (declared[field.name] for field in dataclasses.fields(kind))


def _hints(method: Callable[..., Any]) -> dict[str, Any]:
    """Resolves a method's annotations, with the names that its module imports only for type checkers."""
    module = importlib.import_module(method.__module__)
    imports = (node for node in ast.walk(ast.parse(inspect.getsource(module))) if isinstance(node, ast.ImportFrom))
    names = {
        alias.name: getattr(importlib.import_module(node.module or ""), alias.name, None)
        for node in imports
        for alias in node.names
    }
    return typing.get_type_hints(method, vars(module), names)


def _classes_in(hint: Any) -> list[type]:
    if isinstance(hint, type) and (dataclasses.is_dataclass(hint) or issubclass(hint, pydantic.BaseModel)):
        return [hint]
    return [kind for inner in typing.get_args(hint) for kind in _classes_in(inner)]


def _prose(docstring: str) -> str:
    """Gives a docstring as Markdown. `cleandoc` would not take a form feed for the start of a line."""
    first, _, rest = docstring.partition("\n")
    text = f"{first}\n{textwrap.dedent(rest)}".strip().replace("\b\n", "")
    return re.sub(
        r"(?m)(^>>> .*\n?)+", lambda found: _code(re.sub(r"(?m)^>>> |  # doctest.*", "", found[0])) + "\n", text
    )


def _escaped(plain_text: str) -> str:
    return re.sub(r"`[^`]*`|<", lambda found: "&lt;" if found[0] == "<" else found[0], plain_text)


def _code(text: str) -> str:
    return f"```python\n{text.strip()}\n```"


def _table(head: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = [f"| {' | '.join(cell.replace('|', ', ') for cell in row)} |" for row in rows]
    return "\n".join([f"| {' | '.join(head)} |", f"{'|---' * len(head)}|", *lines]) if lines else ""


if __name__ == "__main__":
    for file, text in pages().items():
        (FOLDER / file).write_text(text, encoding="utf-8")
