"""Fits a model to the materializations of dbt-spark and dbt-databricks, where they differ from dbt's own."""

from collections.abc import Iterable, Sequence

from breadcrumbs.state.ledger.builds import Record

# dbt's compiled Python reads every input through these two functions.
HIDING = """

def _without_capsules(read):
    def reading(*names, dbt_load_df_function, **named):
        def load(table):
            return dbt_load_df_function(table).drop(*{hidden!r}.get(table.replace("`", "").lower(), ()))

        return read(*names, dbt_load_df_function=load, **named)

    return reading


ref, source = _without_capsules(ref), _without_capsules(source)
"""


def hiding_capsules(inputs: Iterable[Record]) -> str:
    """Gives the code that follows a PySpark model, so that its frames come without hidden columns."""
    hidden = {read.key: read.hidden for read in inputs if read.hidden}
    return HIDING.format(hidden=hidden) if hidden else ""


def in_stored_order(names: Sequence[str], capsule: str, stored: Sequence[str], *, drops_columns: bool) -> list[str]:
    """Puts the capsule among a query's columns at the place where the table has it.

    >>> in_stored_order(["a", "b", "new"], "trace", ["a", "trace", "b"], drops_columns=False)
    ['a', 'trace', 'b', 'new']
    """
    wanted = {name.lower() for name in (*names, capsule)}
    kept = [name.lower() for name in stored if not drops_columns or name.lower() in wanted]
    place = kept.index(capsule.lower()) if capsule.lower() in kept else len(names)
    return [*names[:place], capsule, *names[place:]]
