"""The `breadcrumbs` command. Each command's module is imported only when it is called, to start quickly."""

import atexit
import gc
import importlib

import click

# By job, each command and the module here that defines it, as a function of the same name.
JOBS = {
    "Every day": {
        "run": "build",
        "status": "build",
        "explain": "explain",
        "why-changed": "changes",
        "explore": "serve",
    },
    "Get started": {"demo": "start", "init": "start", "coverage": "tracing", "remove": "start"},
    "Load a sender's files": {
        "contract": "deliver",
        "deliver": "deliver",
        "plan": "build",
        "accept": "decide",
        "reject": "decide",
        "withdraw": "decide",
        "reload": "decide",
    },
    "Close a month": {"close": "hindsight", "sign": "signoff", "closes": "signoff", "drift": "drift"},
    "Answer an auditor": {
        "evidence": "auditor",
        "verify-evidence": "auditor",
        "sample": "sampling",
        "why-missing": "rows",
        "follow": "rows",
        "reconcile": "audit",
        "impact": "hindsight",
        "replay": "hindsight",
        "sql": "query",
    },
    "Review a change": {
        "review": "review",
        "check-change": "review",
        "compare": "review",
        "blast": "lineage",
        "preview": "tracing",
        "graph": "lineage",
    },
    "Run in production": {
        "ui": "serve",
        "mcp": "serve",
        "erase": "audit",
        "pin": "audit",
        "spark": "engines",
        "conformance": "engines",
    },
}
COMMANDS = {name: module for commands in JOBS.values() for name, module in commands.items()}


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

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        widest = max(map(len, COMMANDS))
        for job, names in JOBS.items():
            commands = filter(None, (self.get_command(ctx, name) for name in names))
            with formatter.section(job):
                formatter.write_dl([(f"{one.name:{widest}}", one.get_short_help_str(200)) for one in commands])


@click.group(cls=LazyCommands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="data-breadcrumbs")
def main() -> None:
    """Prove where every reported number of a dbt project came from.

    Try `breadcrumbs demo`, or `breadcrumbs init` in your own dbt project. `breadcrumbs COMMAND --help` says more.

    \f
    Every command takes `--project DIR`, `--target NAME` and `--json`. With `--json`, standard output is one JSON value,
    which is `{"error": …}` if the command could not be carried out. Progress goes to standard error.

    | Exit | Means |
    |---|---|
    | 0 | Done |
    | 1 | A held or refused delivery, a failed build or check, a difference, a stale result |
    | 2 | Wrong usage or settings |

    What an answer could not show is a *gap*. It is listed in `gaps`, is printed as `INCOMPLETE`, and makes `complete`
    false. A question also exits 1 if its model is stale, or if what is stored is not what its SQL gives.

    A *side* is `current`, a close, a schema that a run or a replay built, a dbt target, or a run id (eight characters
    will do).

    `--csv` prints a command's rows in full, in UTF-8, and its gaps on standard error. Text is always quoted, so an
    empty field is NULL. Text that a spreadsheet would take for a formula gets a `'` in front. Keys, lists and structs
    are JSON. On Spark and Databricks the rows are held in memory, and elsewhere they are streamed.
    """
