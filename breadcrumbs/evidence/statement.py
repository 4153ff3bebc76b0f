"""Makes `statement.json`, the one text that is signed, and holds a close's contents against it.

It repeats `close.json`, but for what came after the close. A part that may hold personal data is blanked, and stands
in it as a salted hash. So a zip can withhold the part and its salt, and the signatures still hold.
"""

import hashlib
import hmac
import json
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import pydantic

from breadcrumbs.declared.settings import Strict
from breadcrumbs.errors import BreadcrumbsError
from breadcrumbs.evidence.archive import STATEMENT
from breadcrumbs.evidence.contents import CloseContents
from breadcrumbs.state.catalog.sealed_checksums import without_names

WITHHELD = "(withheld)"
Json = dict[str, Any]
SIGNED = (
    *("dialect", "engine", "catalog", "settings", "entries"),
    *("tables", "deliveries", "decisions", "restatement", "lacking"),
)
ERASABLE = ("rows", "checksum", "capsules", "fault", "unreached")  # of a sealed table
OF_AN_ENTRY = ("event", "who", "why", "recorded_at", "seal", "tables")  # the rest is the same in all of a close's


class FirstSigner(Strict):
    """The role and the key's fingerprint of whoever signs a statement first."""

    role: str
    key: str


class CloseStatement(Strict):
    """The whole of `statement.json`."""

    format: Literal[1] = 1
    close: str
    seal: str
    first_signer: FirstSigner | None
    approvers: list[str] | None
    contents: Json
    hashes: dict[str, str]  # of the blanked parts

    @cached_property
    def text(self) -> bytes:
        return (json.dumps(self.model_dump(mode="json"), indent=1, sort_keys=True) + "\n").encode()

    @classmethod
    def read(cls, text: bytes) -> "CloseStatement":
        try:
            statement = cls.model_validate_json(text)
            CloseContents.model_validate(statement.contents | UNSIGNED)
        except pydantic.ValidationError:
            statement = None
        if statement is None or statement.text != text:
            raise BreadcrumbsError(f"{STATEMENT} is not as we write it.")
        return statement


UNSIGNED = {"written_at": "2000-01-01T00:00:00", "with_data": False, "withheld": [], "later": [], "gaps": []}


@dataclass(frozen=True)
class BlankablePart:
    """A place in a close's contents that may hold personal data."""

    name: str
    holder: Json
    key: str
    blanked: Callable[[Any], Any]

    @property
    def value(self) -> Any:
        return self.holder[self.key]

    @property
    def is_blank(self) -> bool:
        return self.value == self.blanked(self.value)

    def blank(self) -> None:
        self.holder[self.key] = self.blanked(self.value)

    def hash(self, salt: str) -> str:
        return hashlib.sha256(json.dumps([salt, self.name, self.value], sort_keys=True).encode()).hexdigest()


def _parts(data: Json) -> Iterator[BlankablePart]:
    """Yields each part. Those of one name, as a table's SQL in each entry of the close, have one value."""
    for number, entry in enumerate(data["entries"]):
        yield BlankablePart("variables", entry, "variables", lambda values: dict.fromkeys(values, WITHHELD))
        for table in entry["tables"]:
            yield BlankablePart(f"sql/{table['table']}", table, "sql", _nothing)
            yield BlankablePart(f"columns/{table['table']}/{number}", table, "checksum", without_names)
    for table in data["tables"]:
        yield BlankablePart(f"hooks/{table['table']}", table, "hooks", lambda hooks: [WITHHELD for _ in hooks])
        yield BlankablePart(f"lines/{table['table']}", table, "lines", _nothing)
        for place in table["figures"]:
            yield BlankablePart(f"figures/{table['table']}/{place}", table["figures"], place, _nothing)
    for one in data["deliveries"]:
        yield BlankablePart(f"reason/{one['tag']}", one, "reason", lambda reason: reason and WITHHELD)
        yield BlankablePart(f"control/{one['tag']}", one, "control", lambda totals: totals and {WITHHELD: ""})
    for name in data["restatement"]:
        yield BlankablePart(f"restatement/{name}", data["restatement"], name, _nothing)


def _nothing(_: object) -> None:
    return None


def _salt_of(part: BlankablePart, salt: str) -> str:
    return hmac.new(salt.encode(), part.name.encode(), "sha256").hexdigest()[:32]


def _signed_view(contents: CloseContents) -> Json:
    data = contents.model_dump(mode="json")
    for part in _parts(data):
        part.blank()
    for entry in data["entries"]:
        entry["scrubbed"] = ""
    for table in data["tables"]:
        table["personal"] = []
    return {name: data[name] for name in SIGNED}


def make_statement(
    contents: CloseContents, salt: str, first_signer: FirstSigner | None, approvers: Collection[str] | None
) -> CloseStatement:
    """Makes the statement of contents from which nothing is withheld."""
    parts = (part for part in _parts(contents.model_dump(mode="json")) if not part.is_blank)
    return CloseStatement(
        close=contents.close.name,
        seal=contents.close.seal,
        first_signer=first_signer,
        approvers=None if approvers is None else list(approvers),
        contents=_signed_view(contents),
        hashes={part.name: part.hash(_salt_of(part, salt)) for part in parts},
    )


def disclosed(
    contents: CloseContents, statement: CloseStatement, salt: str, personal: Collection[str]
) -> tuple[CloseContents, list[str]]:
    """Blanks the `personal` parts, and gives the others their salts. Blanks, and names, any that changed."""
    data, salts, changed = contents.model_dump(mode="json"), {}, []
    for part in _parts(data):
        kind, own = (
            part.name.rpartition("/")[0] if part.name.startswith("columns/") else part.name,
            _salt_of(part, salt),
        )
        signed = statement.hashes.get(part.name)
        is_later = part.name.startswith("columns/") and signed is None  # an erasure's entry since
        if not is_later and signed != (None if part.is_blank else part.hash(own)):
            changed.append(part.name)
        if kind in personal or part.name in changed:
            part.blank()
        elif signed:
            salts[part.name] = own
    withheld = _withheld(statement, data, salts)
    return CloseContents.model_validate(data | {"salts": salts, "withheld": withheld}), list(dict.fromkeys(changed))


def _withheld(statement: CloseStatement, data: Json, salts: Collection[str]) -> list[str]:
    tables = (table["table"] for table in data["tables"])
    return [name for name in tables if f"sql/{name}" in statement.hashes and f"sql/{name}" not in salts]


def erasures_since(statement: CloseStatement, contents: CloseContents) -> tuple[list[dict[str, object]], list[str]]:
    """Lists the erasures that have reached a close since its statement, and says in words what each table was."""
    later = contents.entries[len(statement.contents["entries"]) :]
    said = [
        f"What was signed of {now['name']} had {then['rows']:,} rows. An erasure has changed it since, "
        f"and no signature covers the {now['rows']:,} that it has now."
        for then, now in erased_tables(statement, contents)
    ]
    return [{name: getattr(one, name) for name in ("who", "why", "recorded_at", "seal")} for one in later], said


def erased_tables(statement: CloseStatement, contents: CloseContents) -> list[tuple[Json, Json]]:
    """Pairs, as signed and as it is now, each sealed table that an erasure has changed since the statement."""
    signed = next((entry for entry in contents.entries if entry.seal == statement.seal), contents.close)
    pairs = zip(signed.tables, contents.close.tables, strict=False)
    return [(then, now) for then, now in pairs if any(then.get(name) != now.get(name) for name in ("rows", "checksum"))]


def differences(statement: CloseStatement, contents: CloseContents) -> list[str]:
    """Says how contents differ from their statement, other than by what is withheld or was erased since."""
    found, signed, data = _signed_view(contents), statement.contents, contents.model_dump(mode="json")
    count = len(signed["entries"])
    later, found["entries"] = found["entries"][count:], found["entries"][:count]
    erased = {now["table"] for _, now in erased_tables(statement, contents)}
    for table, then in zip(found["tables"], signed["tables"], strict=False):
        table |= {"checksum": then.get("checksum")} if table["table"] in erased else {}
    names = [name for name in SIGNED if found[name] != signed.get(name)]
    last = found["entries"][-1]
    if (statement.close, statement.seal) != (last["name"], last["seal"]):
        names.append("seal")
    if any(entry["event"] != "erased" or _unerasable(entry) != _unerasable(last) for entry in later):
        names.append("later entries")
    for part in _parts(data):
        if part.name in contents.salts:
            is_right = part.hash(contents.salts[part.name]) == statement.hashes.get(part.name)
        else:
            is_right = part.is_blank or (
                part.name.startswith("columns/") and int(part.name.rpartition("/")[2]) >= count
            )
        names += [] if is_right else [part.name]
    names += ["withheld"] if contents.withheld != _withheld(statement, data, contents.salts) else []
    return list(dict.fromkeys(names))


def _unerasable(entry: Json) -> object:
    tables = [{name: table[name] for name in table if name not in ERASABLE} for table in entry["tables"]]
    return tables, {name: entry[name] for name in entry if name not in OF_AN_ENTRY}
