"""Draws a blast as a tree, as Markdown, or as a Mermaid chart."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from breadcrumbs.lineage.blast import Blast, Notice, ReachedVertex


def escaped(text: object) -> str:
    """Escapes text so that Markdown shows it as it is. An unseen joiner keeps `@name` from calling anyone."""
    marked = re.sub(r"([\\`*_\[\]<>|#!&~$])", r"\\\1", " ".join(str(text).split()))
    return re.sub(r"(?<![^\W_])@", "@\N{WORD JOINER}", marked)


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [f"| {' | '.join(map(escaped, cells))} |" for cells in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def tree(found: Blast) -> str:
    children: dict[str | None, list[ReachedVertex]] = {}
    for at in found.impacted:
        children.setdefault(at.path[-2] if len(at.path) > 1 else None, []).append(at)
    lines, waiting = [], [(at, "", "") for at in reversed(children.get(None, []))]
    while waiting:
        at, branch, indent = waiting.pop()
        facts = [
            at.type.replace("_", " "),
            *at.edges[-1:],
            *(["pii"] if at.pii else []),
            *([at.owner] if at.owner else []),
        ]
        lines.append(f"{branch}{at.id}  ({', '.join(facts)})")
        for place, child in enumerate(reversed(children.get(at.id, []))):
            waiting.append((child, indent + ("├─ " if place else "└─ "), indent + ("│  " if place else "   ")))
    counts = Counter(at.type.replace("_", " ") for at in found.impacted)
    summary = ", ".join(f"{count} {kind}{'s' * (count != 1)}" for kind, count in counts.items()) or "nothing"
    notices = [f"  {line}" for line in map(notice_line, found.notify)] or ["  nobody who is registered"]
    return "\n".join([*lines, "", f"Reached: {summary}.", *warnings(found), found.note, "", "Notify:", *notices])


def markdown(found: Blast) -> str:
    parts = [f"**{escaped(line)}**" for line in warnings(found)]
    for kind, group in itertools.groupby(found.impacted, lambda at: at.type):
        rows = [(at.id, at.depth, " > ".join(at.edges), at.owner, " > ".join(at.path)) for at in group]
        parts += [
            f"### {kind.replace('_', ' ').capitalize()}s",
            markdown_table(("id", "depth", "edges", "owner", "path"), rows),
        ]
    notices = "\n".join(f"- {escaped(line)}" for line in map(notice_line, found.notify)) or "Nobody who is registered."
    return "\n\n".join([*parts, found.note, "### Notify", notices])


def mermaid(found: Blast, *, upstream: bool = False) -> str:
    names = {at.id: f"n{number}" for number, at in enumerate(found.impacted)}
    lines = ["flowchart LR", *(f"  %% {' '.join(line.split())}" for line in (*warnings(found), found.note))]
    for at in found.impacted:
        label = re.sub(r"[^\w .:]", lambda char: f"#{ord(char[0])};", at.id)
        lines.append(f'  {names[at.id]}["{label}"]')
    for at in (at for at in found.impacted if len(at.path) > 1):
        source, target = (at.id, at.path[-2]) if upstream else (at.path[-2], at.id)
        arrow = "-.->" if at.edges[-1].startswith("indirect") else "-->"
        lines.append(f"  {names[source]} {arrow}|{at.edges[-1]}| {names[target]}")
    return "\n".join(lines)


def warnings(found: Blast) -> Iterator[str]:
    return (f"INCOMPLETE: {place['id']} was taken whole, since {place['reason']}." for place in found.widened)


def notice_line(notice: Notice) -> str:
    who = f"{notice.name} <{notice.email}>" if notice.email not in ("", notice.name) else notice.name
    return f"{who} {'uses' if notice.role == 'consumer' else 'owns'} {'; '.join(notice.why)}"
