"""A close that is built without dbt, and ways to forge its evidence."""

import hashlib
import json
import zipfile

from breadcrumbs.audit.close import table_entry
from breadcrumbs.evidence.archive import manifest_of
from breadcrumbs.evidence.contents import CloseContents
from breadcrumbs.evidence.page import page_of
from breadcrumbs.evidence.write import write_evidence
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.state.ledger.closes import Close, record_close
from breadcrumbs.util import clock


def seal(shop, records=None, variables=None):
    run_id = next(iter(shop.run(schema="shut").values())).run_id
    builds = Builds.read(shop.warehouse)
    for name, changes in (records or {}).items():
        builds.add(builds.records[f"shut.{name}"].but(**changes))
    builds.save(shop.warehouse)
    tables = [table_entry(shop.warehouse, record) for record in builds]
    tags = sorted({tag for record in builds for tag in record.verified_for})
    signed = ("<b>controller</b>", "", clock.now())
    entry = Close("shut", "sealed", "shut", shop.cut, run_id, *signed, tags, variables or {}, tables, [])
    record_close(shop.warehouse, entry.sealed_after(""))


def written(shop, with_data=True):
    out = shop.project.dir / f"evidence_{with_data}.zip"
    write_evidence(shop.project, shop.warehouse, "shut", out, with_data=with_data)
    return out


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(folder, found):
    with zipfile.ZipFile(folder / "forged.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in found.items():
            archive.writestr(name, content)
    return folder / "forged.zip"


def with_manifest(found):
    hashes = {name: hashlib.sha256(content).hexdigest() for name, content in found.items() if name != "manifest.json"}
    return found | {"manifest.json": manifest_of(hashes)}


def forged(found, edit, reseal=False):
    """Edits `close.json`, and makes the page and the manifest agree."""
    data = json.loads(found["close.json"])
    edit(data)
    contents = CloseContents.model_validate(data)
    if reseal:
        contents = contents.model_copy(update={"entries": [contents.close.sealed_after("")]})
    return with_manifest(found | {"close.json": contents.model_dump_json().encode(), "index.html": page_of(contents)})
