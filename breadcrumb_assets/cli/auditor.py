"""`evidence` and `verify-evidence`."""

from pathlib import Path

import click

from breadcrumb_assets.cli.answers import counted, printable, signature_lines
from breadcrumb_assets.cli.common import Output, command, signers_option, strict_option, table
from breadcrumbs.evidence import verify
from breadcrumbs.project import Project


@command()
@click.argument("close")
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    required=True,
    metavar="FILE.zip",
    help="The zip to write.",
)
@click.option("--with-data", is_flag=True, help="Add every row, personal data too, so that the SQL can be run again.")
@strict_option("the close was not exact, or something is left out")
def evidence(project: Project, close: str, out: Path, with_data: bool, strict: bool) -> Output:
    """Write one zip about a close, for an auditor.

    \f
    A close that is not as it was sealed and signed gets none. [The zip's format](evidence.md) says what it holds.
    """
    found = project.evidence(close, out, with_data=with_data)
    lines = [
        f"Wrote {out}, {'with every row, personal data too' if with_data else 'without rows'}. Open index.html in it.",
        *(f"INCOMPLETE: {gap}" for gap in found.gaps),
        "It is approved. Send the list of signers by another way than the zip."
        if found.approved
        else "It is not approved, so send these two by another way than the zip:",
        f"  seal     {found.seal}",
        f"  SHA-256  {found.sha256}",
    ]
    return Output(found, "\n".join(map(printable, lines)), not (strict and found.gaps))


@command(lambda directory, target: None)
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--seal", metavar="SEAL", help="The seal that the close should have.")
@signers_option
@click.option("--timeout", type=click.IntRange(1, 10**6), default=600, show_default=True, help="Seconds a statement.")
@strict_option("anything was not exact, or was not run again")
def verify_evidence(_: None, file: Path, seal: str | None, signers: Path | None, timeout: int, strict: bool) -> Output:
    """Check a zip of evidence, with no project or network.

    It exits 1 on any fault. A close that lacks a signature is no fault: read `approved`.

    \f
    1. Each member has its hash, and the page, `close.json` and the statement agree.
    2. Each signature is of the statement, in its role, by a key in `--signers`.
    3. Each seal is that of its entry, and the last is the one given as `--seal`.
    4. With data, each table has its sealed count and checksum, and gives the page's figures.
    5. Each model's sealed SQL, or that of its full refresh, is run on its sealed inputs.

    | Result | Means |
    |---|---|
    | `given` | A source or a seed |
    | `same`, `same but for last digits` | The SQL gave the sealed rows |
    | `different` | It gave other rows, or failed. This is a fault |
    | `unproven` | A gap: a dbt snapshot, Python, or a model that needs a secret |

    A model that comes out differently is also `unproven` if it was translated from another engine, is volatile, keeps
    history, has hooks, names `trace` or a surrogate key, or was not reached by an erasure. SQL that rests on the order
    of rows, a collation or the version of DuckDB may come out differently. None of this shows that the senders' files
    were true, or that the SQL is the right way to account for them.

    A zip is outside input. It may have 10,000 members and 64 MiB in a text, and unpack to 100 times its size. Its SQL
    runs in an empty DuckDB, with 4 GB of memory and half of the free temporary disk, which reaches no network and no
    other file.
    """
    found = Project.verify_evidence(file, seal=seal, signers=signers, timeout=timeout)
    parts = [printable(_headline(found)), *([table([vars(one) for one in found.tables])] if found.tables else [])]
    lines = [*(f"FAULT: {fault}" for fault in found.faults), *(f"INCOMPLETE: {gap}" for gap in found.gaps)]
    parts.append(signature_lines(found.signatures, found.erased_since, approved=found.approved))
    if found.intact and found.close and not found.approved:
        lines += [
            "A seal is no signature. Compare these with those that you got by another way than the zip:",
            f"  seal     {found.close['seal']}",
            f"  SHA-256  {found.sha256}",
        ]
    return Output(
        found,
        "\n\n".join(filter(None, [*parts, "\n".join(map(printable, lines))])),
        found.complete if strict else found.intact,
    )


def _headline(found: verify.Verification) -> str:
    if not (found.intact and found.close):
        return "The evidence does NOT hold."
    said = "The evidence of the close '{name}', cut at {cut} and sealed by {who}, is intact.".format_map(found.close)
    run = counted(sum(one.was_run for one in found.tables), "model")
    return f"{said} The SQL of {run} was run again, and gave the sealed rows." if found.performed else said
