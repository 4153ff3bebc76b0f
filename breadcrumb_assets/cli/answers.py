"""What the commands for the auditor's questions share: their options, and how they word values, pages and gaps."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import click

from breadcrumb_assets.cli.common import pii_option, strict_option
from breadcrumbs.rows import Gap

if TYPE_CHECKING:
    from breadcrumbs.evidence.approval import Signature

MOST_KEY_PARTS = 5


def answer_options(function: Callable[..., Any]) -> Callable[..., Any]:
    function = strict_option("the answer is not complete")(function)
    return pii_option(function)


def page_options(noun: str, limit: int) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    skip = click.option("--offset", type=click.IntRange(min=0), default=0, help=f"{noun} to skip.")
    take = click.option(
        "--limit", type=click.IntRange(min=1), default=limit, show_default=True, help=f"{noun} to list."
    )
    return lambda function: skip(take(function))


def is_ok(gaps: Iterable[Gap], *, stale: bool, strict: bool) -> bool:
    """Gives false for a stale result, for a table that is not what was built, and under --strict for any gap."""
    return not stale and not any(strict or gap.differs for gap in gaps)


def gap_lines(gaps: Iterable[Gap]) -> Iterator[str]:
    return (printable(f"INCOMPLETE at {gap.model}, {gap.step}: {gap.reason}.") for gap in gaps)


def signature_lines(
    signatures: "Sequence[Signature]", erasures: Sequence[Mapping[str, object]], *, approved: bool
) -> str:
    """Says who signed, whether that approves the close, and which erasures came after."""
    lines = [
        f"Signed as {one.role} by {one.signer or 'somebody'}, with the key {one.fingerprint or 'unknown'}: "
        f"{'valid' if one.valid else 'NOT valid'}."
        for one in signatures
    ]
    lines += ["{who} erased a subject at {recorded_at}, after it was signed.".format_map(one) for one in erasures]
    verdict = "It is approved." if approved else "It is NOT approved." if signatures else "Nobody has signed it."
    return "\n".join(map(printable, [*lines, verdict]))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def page_note(count: int, offset: int, shown: int) -> str:
    """Says which part of a list is shown, or nothing if it all is."""
    if shown == count:
        return ""
    part = f"{offset + 1:,} to {offset + shown:,}" if shown else "None"
    return f"{part} of {count:,} shown. Use --offset for others, or --csv for all."


def shown(value: object) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{name} = {shown(item)}" for name, item in value.items())
    return "empty" if value is None else format(value, "f") if isinstance(value, Decimal) else printable(str(value))


def short_key(key: Mapping[str, object]) -> str:
    """Shortens a long key, which a source without one has: its whole row. JSON and CSV have all of it."""
    if len(key) <= MOST_KEY_PARTS:
        return shown(key)
    first = dict(itertools.islice(key.items(), MOST_KEY_PARTS - 1))
    return f"{shown(first)} and {len(key) - len(first)} more"


def printable(text: str) -> str:
    """Escapes what could steer a terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
