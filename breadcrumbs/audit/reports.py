"""Finds the tables of a close that are reported."""

from collections.abc import Sequence

from breadcrumbs.declared.manifest import Manifest
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.state.ledger.builds import Record


def reported(manifest: Manifest, builds: Builds, records: Sequence[Record]) -> dict[str, list[str]]:
    """Names the tables that exposures read, each with those. Where there are none, the models that nothing reads."""
    found: dict[str, list[str]] = {}
    others = {
        key: entry
        for kind in ("metrics", "semantic_models", "saved_queries")
        for key, entry in (manifest.data.get(kind) or {}).items()
    }
    for exposure in (manifest.data.get("exposures") or {}).values():
        read = list(exposure["depends_on"]["nodes"])
        for key in read:
            read += [one for one in others.get(key, {}).get("depends_on", {}).get("nodes", ()) if one not in read]
        for node in manifest.stored(read):
            found.setdefault(node.name, []).append(exposure.get("label") or exposure["name"])
    if named := {one.name: sorted(found[one.name]) for one in records if one.name in found}:
        return named
    read_by_any = {read.key for one in records for read in builds.inputs(one)}
    return {one.name: [] for one in records if one.key not in read_by_any and one.kind not in ("source", "seed")}
