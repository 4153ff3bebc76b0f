"""Chooses the parts of a close's contents that its evidence withholds, since they may hold personal data."""

from collections.abc import Iterator, Mapping

from breadcrumbs.evidence.contents import CloseContents
from breadcrumbs.masking import Mask
from breadcrumbs.masking.constants import constants_of
from breadcrumbs.sql.capsule import dataset_of
from breadcrumbs.state.catalog.builds import Builds, builds_behind
from breadcrumbs.state.ledger.builds import Record
from breadcrumbs.state.ledger.journal import CAPTURED


def personal_parts(mask: Mask, records: Mapping[str, Record], contents: CloseContents) -> set[str]:
    """Names them as the statement does. `records` are by table. The page's figures are masked with data too."""
    builds = mask.builds
    private = {name for name, record in records.items() if _is_private(builds, record)}
    # Such SQL may have named columns after what it read, and later models pass the names on.
    behind = {name: {one.relation.name for one in builds_behind(builds, record)} for name, record in records.items()}
    unnamed = {name for name in records if behind[name] & private}
    found = {f"restatement/{records[name].name}" for name in unnamed}
    for table in contents.tables:
        for place, figure in table.figures.items():
            texts = "\n".join(filter(None, (figure and figure.values) or ()))
            if table.table in unnamed or place in table.personal or mask.text(texts) != texts:
                found.add(f"figures/{table.table}/{place}")
    return found if contents.with_data else found | set(_without_data(builds, records, contents, private, unnamed))


def _without_data(
    builds: Builds, records: Mapping[str, Record], contents: CloseContents, private: set[str], unnamed: set[str]
) -> Iterator[str]:
    yield from (f"columns/{name}" for name in unnamed)
    for name, record in records.items():
        is_withheld = name in private or bool(constants_of(builds, [record]).personal)
        yield from (f"sql/{name}", "variables") if is_withheld else ()  # any variable may be in that SQL
        near_pii = any(map(builds.pii, (record, *builds.inputs(record))))  # a hook may name a person
        if is_withheld or near_pii or record.environment or record.other_reads:
            yield f"hooks/{name}"
    # A refusal may quote a first line that was taken for the header, and a hold a column's total.
    for one in (one for one in contents.deliveries if not one.status.startswith(CAPTURED)):
        if pii := builds.pii_of_dataset(dataset_of(one.tag)):
            yield f"reason/{one.tag}"
            yield from [f"control/{one.tag}"] if any(name.lower() in pii for name in one.control) else []


def _is_private(builds: Builds, record: Record) -> bool:
    """Says whether a model's SQL or its columns' names may hold a personal value."""
    if builds.pivots_on_pii(record):
        return True
    reads = builds.inputs(record.but(inputs=record.jinja_reads))
    if not record.code:  # format 1 did not watch Jinja
        named = (record.sql or "").lower()
        reads = [read for read in builds.inputs(record) if read.relation.name.lower() not in named]
    behind = (one for read in reads for one in builds_behind(builds, read))
    return bool(record.sql) and any(map(builds.pii, behind))
