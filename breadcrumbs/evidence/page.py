"""Makes `index.html` from `close.json`. The verifier makes it again, so the same contents must give the same bytes."""

from importlib.resources import files

import jinja2

from breadcrumbs.evidence.archive import data_name
from breadcrumbs.evidence.contents import CloseContents
from breadcrumbs.state.ledger.closes import seal_gaps


def page_of(contents: CloseContents) -> bytes:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["count"] = "{:,}".format
    environment.filters["instant"] = lambda instant: f"{instant:%Y-%m-%d %H:%M:%S} UTC" if instant else ""
    template = environment.from_string(files(__package__).joinpath("page.html").read_text(encoding="utf-8"))
    tables = [
        (sealed, table, data_name(number, sealed.table))
        for number, (sealed, table) in enumerate(zip(contents.sealed, contents.tables, strict=True))
    ]
    return template.render(contents=contents, tables=tables, unproven=unproven(contents)).encode()


def unproven(contents: CloseContents) -> list[str]:
    """Lists what was not exact in the close, and what this evidence leaves out."""
    erased = [table for table in contents.sealed if table.unreached]
    withheld = (
        f"The SQL of {', '.join(contents.withheld)} is withheld, since it may hold personal data or a value from the "
        "environment. So the seal cannot be computed again from this zip."
    )
    return [
        *contents.close.warnings,
        *(f"An erasure may not have reached {table.name}: {table.unreached}." for table in erased),
        *([withheld] if contents.withheld else []),
        *([] if contents.withheld else seal_gaps(contents.entries)),
        *contents.gaps,
    ]
