"""Reads a dataset's contract from a dbt source: its key, its columns and its terms."""

from dataclasses import dataclass
from typing import Any, get_args

from breadcrumbs.declared.manifest import Manifest, Node, meta_of, unknown
from breadcrumbs.declared.settings import validated
from breadcrumbs.errors import UsageError
from breadcrumbs.sql.dialects import DIALECTS, Dialect
from breadcrumbs.sql.text import Column, Relation
from breadcrumbs.state.history.terms import Formerly, LineageField, Terms
from breadcrumbs.state.history.types import canonical
from breadcrumbs.util.digests import digest

MAX_COLUMNS = 2000
LINE = "line"  # in `order_by`, unless a column has that name


def plain_name(header: str) -> str:
    """Gives the form by which headers are matched: `Order ID`, `order_id` and `OrderId` are one name."""
    return "".join(char for char in header.casefold() if char.isalnum()) or header.strip()


@dataclass(frozen=True)
class DeclaredColumn(Column):
    """A declared column. `slot` is its name inside our own SQL, where a user's name could clash with ours."""

    slot: str = ""
    pii: bool = False
    description: str = ""
    source_field: str | None = None
    header: str | None = None
    formerly: Formerly | None = None
    format: str | None = None
    null_values: tuple[str, ...] = ()


@dataclass(frozen=True)
class Contract:
    """A dataset's declared columns and terms."""

    dataset: str
    relation: Relation
    columns: tuple[DeclaredColumn, ...]
    terms: Terms
    description: str = ""

    @property
    def key_fields(self) -> list[DeclaredColumn]:
        return [self.column(name) for name in self.terms.key]

    @property
    def key(self) -> tuple[str, ...]:
        return tuple(field.name for field in self.key_fields)

    @property
    def order_fields(self) -> list[DeclaredColumn]:
        """The columns of `order_by`."""
        return [self.column(name) for name in self.terms.order_by[: -1 if self.orders_by_line else None]]

    @property
    def orders_by_line(self) -> bool:
        return self.terms.order_by[-1:] == (LINE,) and all(field.name.lower() != LINE for field in self.columns)

    @property
    def sk(self) -> str:
        return self.own(f"{self.dataset.partition('.')[2]}_sk")

    @property
    def scd2(self) -> Relation:
        return self.relation.suffixed("__scd2")

    @property
    def pit(self) -> Relation:
        return self.relation.suffixed("__pit")

    @property
    def quarantine(self) -> Relation:
        return self.relation.suffixed("__quarantine")

    @property
    def views(self) -> list[Relation]:
        return [self.relation, self.scd2, self.pit, self.quarantine]

    @property
    def lineage_columns(self) -> dict[str, str]:
        """The lineage fields that are on, and the name of each."""
        if not self.terms.lineage:
            return {}
        names = {field: self.terms.lineage.columns.get(field, f"_{field}") for field in get_args(LineageField)}
        return {field: name for field, name in names.items() if name}

    @property
    def reading(self) -> str:
        """A hash of all that decides which of a delivery's records are loaded, and with which values."""
        terms = self.terms.model_dump(exclude={"objectives", "expected", "keep_files_days", "keep_quarantine_days"})
        columns = {f.name.lower(): (f.type, f.source_field, f.header, f.formerly, f.format) for f in self.columns}
        return digest(terms, columns, *((f.name.lower(), f.null_values) for f in self.columns if f.null_values))

    def column(self, name: str) -> DeclaredColumn:
        for field in self.columns:
            if field.name.lower() == name.lower():
                return field
        raise unknown(f"column of {self.dataset} named", name, [field.name for field in self.columns])

    def own(self, name: str) -> str:
        """Names a column that we add, so that it gives way to a declared column."""
        taken = {field.name.lower() for field in self.columns}
        while name.lower() in taken:
            name = f"_{name}"
        return name


def contracts(manifest: Manifest) -> dict[str, Contract]:
    dialect = DIALECTS.get(manifest.data.get("metadata", {}).get("adapter_type"), Dialect())
    return {node.name: contract_of(node, dialect) for node in manifest.sources if "key" in node.options}


def find_contract(manifest: Manifest, dataset: str) -> Contract:
    found = contracts(manifest)
    if dataset not in found:
        raise unknown("dataset with a contract named", dataset, found)
    return found[dataset]


def contract_of(node: Node, dialect: Dialect) -> Contract:
    place = f"The contract of {node.name}"
    terms = validated(Terms, node.options, place)
    if any(char in node.name for char in "|@/\\"):
        raise UsageError(f"{place}: a dataset's name cannot hold | @ / or \\.")
    # Users document the columns that the source view adds; a file does not bring them.
    added = ("trace", f"{node.entry['name']}_sk".lower())
    declared = {name: entry for name, entry in node.columns.items() if name.lower() not in added or name in terms.key}
    if "trace" in map(str.lower, declared) or (node.columns.get("trace") or {}).get("data_type") in ("string", "text"):
        raise UsageError(f"{place}: `trace` is the capsule. Name the column otherwise, with meta `header: trace`.")
    if not 0 < len(declared) <= MAX_COLUMNS:
        raise UsageError(f"{place} must declare 1 to {MAX_COLUMNS} columns. `breadcrumbs contract FILE` drafts them.")
    fields = tuple(_field(node, name, f"c{index}", dialect) for index, name in enumerate(declared))
    if len({plain_name(field.header or field.name) for field in fields}) < len(fields):
        raise UsageError(f"{place}: two columns differ only in case, spacing or punctuation.")
    contract = Contract(node.name, node.relation, fields, terms, node.entry.get("description") or "")
    for name in (*terms.key, *terms.required, *(terms.objectives.filled if terms.objectives else ())):
        contract.column(name)
    if terms.mode == "snapshot" and (terms.delete_column or terms.delete_values or terms.order_by):
        raise UsageError(f"{place}: `delete_column`, `delete_values` and `order_by` need `mode: changes`.")
    for name in terms.order_by[: -1 if contract.orders_by_line else None]:
        if name.lower() not in map(str.lower, declared):
            raise UsageError(f"{place}: `order_by` has {name}. It takes declared columns, and `line` after them.")
    if terms.from_table and (contract.orders_by_line or terms.trailer):
        raise UsageError(f"{place}: a table has no lines, so it has no `trailer`, and `order_by` needs columns.")
    return contract


def _field(node: Node, name: str, slot: str, dialect: Dialect) -> DeclaredColumn:
    entry, place = node.columns[name], f"The contract of {node.name}, column {name}"
    meta: dict[str, Any] = {**meta_of(entry), **(meta_of(entry).get("breadcrumbs") or {})}
    formerly = {"name": meta["formerly"]} if isinstance(meta.get("formerly"), str) else meta.get("formerly")
    nulls = meta.get("null_values") or []
    try:
        type_ = canonical(entry.get("data_type") or "string")
    except UsageError as error:
        raise UsageError(f"{place}: {error}.") from None
    stored = dialect.stored_name(name, quoted=bool(entry.get("quote")))
    if len(stored) < len(name):
        raise UsageError(f"{place}: the engine would cut that name short. Give a shorter one, with meta `header`.")
    return DeclaredColumn(
        stored,
        type_,
        slot,
        pii=name.lower() in node.pii,
        description=entry.get("description") or "",
        source_field=meta.get("source_field"),
        header=meta.get("header"),
        formerly=validated(Formerly, formerly, place) if formerly else None,
        format=meta.get("date_format"),
        null_values=tuple(map(str, nulls if isinstance(nulls, list) else [nulls])),
    )
