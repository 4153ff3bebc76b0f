"""The `breadcrumbs` command. Each command's module is imported only when it is called, to start quickly."""

import atexit
import gc
import importlib

import click

# command -> the module here that defines it, as a function of the same name
COMMANDS = {
    "demo": "start",
    "init": "start",
    "run": "build",
    "plan": "build",
    "status": "build",
    "drift": "drift",
    "explain": "explain",
    "why-changed": "changes",
    "why-missing": "rows",
    "follow": "rows",
    "sql": "query",
    "ui": "serve",
    "explore": "serve",
    "coverage": "tracing",
    "preview": "tracing",
    "blast": "lineage",
    "check-change": "lineage",
    "graph": "lineage",
    "impact": "hindsight",
    "replay": "hindsight",
    "close": "hindsight",
    "sign": "signoff",
    "closes": "signoff",
    "compare": "hindsight",
    "sample": "sampling",
    "evidence": "auditor",
    "verify-evidence": "auditor",
    "remove": "start",
    "deliver": "deliver",
    "contract": "deliver",
    "accept": "decide",
    "reject": "decide",
    "withdraw": "decide",
    "reload": "decide",
    "reconcile": "audit",
    "erase": "audit",
    "pin": "audit",
    "spark": "engines",
    "conformance": "engines",
}


class LazyCommands(click.Group):
    """A command group that imports a command's module when the command is called."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        # Importing Dagster makes many lasting objects, which the collector would walk again and again, and at exit.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        module = importlib.import_module(f"{__package__}.{COMMANDS[cmd_name]}")
        return getattr(module, cmd_name.replace("-", "_"))


@click.group(cls=LazyCommands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="data-breadcrumbs")
def main() -> None:
    """Prove where every row of a dbt project came from. Start with `breadcrumbs demo`."""
