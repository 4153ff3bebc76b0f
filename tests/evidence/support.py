"""A close that is built without dbt, and ways to forge its evidence."""

import hashlib
import json
import subprocess
import zipfile

from breadcrumbs.audit.close import table_entry
from breadcrumbs.evidence.archive import manifest_of
from breadcrumbs.evidence.contents import CloseContents
from breadcrumbs.evidence.page import page_of
from breadcrumbs.evidence.statement import disclosed, make_statement
from breadcrumbs.evidence.write import write_evidence
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.state.ledger.closes import Close, record_close
from breadcrumbs.util import clock


def seal(shop, records=None, variables=None, name="shut", **details):
    run_id = next(iter(shop.run(schema=name).values())).run_id
    builds = Builds.read(shop.warehouse)
    for table, changes in (records or {}).items():
        builds.add(builds.records[f"{name}.{table}"].but(**changes))
    builds.save(shop.warehouse)
    own = [record for record in builds if record.relation.schema == name]
    tables = [table_entry(shop.warehouse, record) for record in own]
    tags = sorted({tag for record in own for tag in record.verified_for})
    signed = ("<b>controller</b>", "", clock.now())
    entry = Close(name, "sealed", name, shop.cut, run_id, *signed, tags, variables or {}, tables, [], **details)
    record_close(shop.warehouse, entry.sealed_after(""))


def written(shop, with_data=True, name="shut"):
    out = shop.project.dir / f"evidence_{with_data}.zip"
    write_evidence(shop.project, shop.warehouse, name, out, with_data=with_data)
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
    """Edits `close.json`, and makes the page and the manifest agree. To `reseal` makes a new statement too."""
    data = json.loads(found["close.json"])
    edit(data)
    contents = CloseContents.model_validate(data)
    if reseal:
        contents = contents.model_copy(update={"entries": [contents.close.sealed_after("")]})
        statement = make_statement(contents, "salt", None, None)
        contents, _ = disclosed(contents, statement, "salt", ())
        found = found | {"statement.json": statement.text}
    return with_manifest(found | {"close.json": contents.model_dump_json().encode(), "index.html": page_of(contents)})


class Keys:
    """SSH keys in a folder, and the list that allows them. `ann2` is Ann's second, and `eve` is not listed."""

    def __init__(self, folder):
        self.folder, self.signers = folder, folder / "allowed_signers"
        for name in ("ann", "ann2", "bob", "cy", "eve"):
            kind = "ecdsa" if name == "bob" else "ed25519"
            subprocess.run(["ssh-keygen", "-q", "-t", kind, "-N", "", "-C", "", "-f", folder / name], check=True)
        self.allow()

    def allow(self, **options):
        """Writes the list, with the options of some keys."""
        names = ("ann", "ann2", "bob", "cy")
        lines = (f"{n[:3]}@example.com {options.get(n, '')} {(self.folder / f'{n}.pub').read_text()}" for n in names)
        self.signers.write_text("".join(lines))

    def __getitem__(self, name):
        return self.folder / name
