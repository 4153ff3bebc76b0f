"""Records what a node's Jinja, hooks, Python and custom materialization were seen to do while they ran."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from breadcrumbs.sql.text import Relation

if TYPE_CHECKING:
    from breadcrumbs.sql.steps.statements import Statement

Part = Literal["Jinja", "pre-hook", "post-hook", "Python", "materialization"]
HOOKS: tuple[Part, ...] = ("pre-hook", "post-hook")


@dataclass
class Watched:
    """What a node's code was seen to read, send and ask while it ran."""

    statements: "list[tuple[Part, Statement]]" = field(default_factory=list)  # sent through the adapter, in order
    described: list[tuple[Part, Relation]] = field(default_factory=list)  # whose columns or existence it asked for
    unsteady: list[tuple[Part, str]] = field(default_factory=list)  # such as "reads the clock"
    asked: bool = False  # compiling it takes a run, with its warehouse, flags or clock
    failed: bool = False  # it could not be compiled without a warehouse
    custom: bool = False  # its materialization called a macro that is not dbt's
    cut: bool = False  # it read the cut
    environment: set[str] = field(default_factory=set)  # variables, by name
    variables: set[str] = field(default_factory=set)  # those that its materialization read
    macros: set[str] = field(default_factory=set)  # those that its materialization called, by name
    called: set[str] = field(default_factory=set)  # the macros and variables that its Jinja and hooks used, by name
    hooks: dict[str, str] = field(default_factory=dict)  # as rendered, by their own text
    hooks_read_environment: bool = False
    ran: list[tuple[Part, str]] = field(default_factory=list)  # the hooks' SQL as it was sent
    left_out: "list[Statement]" = field(default_factory=list)  # those that a replay did not send

    def absorb(self, other: "Watched") -> None:
        """Adds what was seen while an ephemeral model, or one batch, was compiled or built."""
        for name, value in vars(other).items():
            mine = getattr(self, name)
            setattr(self, name, mine + value if isinstance(value, list) else mine | value)

    def rendered(self, config: Mapping[str, object]) -> list[list[str | None]]:
        """The pre-hooks, then the post-hooks, in their order. One that did not run is None."""
        return [[self.hooks.get(sql) for sql in hook_texts(config, name)] for name in HOOKS]


def hook_texts(config: Mapping[str, object], name: str) -> list[str]:
    hooks = config.get(name)
    return [hook["sql"] for hook in hooks] if isinstance(hooks, Iterable) else []
