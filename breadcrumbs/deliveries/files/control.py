"""Reads what a sender says in a small file beside a delivery: its row count, totals, or the tag that it replaces."""

from decimal import Decimal
from pathlib import Path
from typing import Protocol

import pydantic
import yaml

from breadcrumbs.declared.settings import Strict, validated
from breadcrumbs.deliveries.refusal import Refusal
from breadcrumbs.deliveries.trailers.findings import wrong_total
from breadcrumbs.deliveries.trailers.sums import agrees, summed
from breadcrumbs.engines import Warehouse
from breadcrumbs.errors import UsageError
from breadcrumbs.state.history.contract import Contract
from breadcrumbs.state.history.types import is_numeric

SUFFIXES = (".control.json", ".control.yml", ".control.yaml")


class Control(Strict):
    """The contents of a control file."""

    rows: int | None = None
    totals: dict[str, Decimal] = pydantic.Field(default_factory=dict)
    replaces: str | None = None


class Readable(Protocol):
    """A file on disk or in a zip."""

    @property
    def name(self) -> str: ...

    def read_bytes(self) -> bytes: ...


def control_beside(path: Path) -> Path | None:
    return next((found for suffix in SUFFIXES if (found := path.with_name(path.name + suffix)).is_file()), None)


def read_control(path: Readable | None) -> Control:
    if path is None:
        return Control()
    try:
        # Every value is read as text, so that a total keeps all its digits.
        return validated(Control, yaml.load(path.read_bytes(), yaml.BaseLoader), path.name)
    except yaml.YAMLError:
        raise Refusal(f"{path.name} is not JSON or YAML") from None
    except UsageError as error:
        raise Refusal(str(error)) from None


def wrong_totals(warehouse: Warehouse, contract: Contract, control: Control, judged: str) -> list[str]:
    """Lists the control totals that do not match. Like the sender's, they take in every record, good or not."""
    wrong = []
    for name, stated in control.totals.items():
        field = next((field for field in contract.columns if field.name.lower() == name.lower()), None)
        if field is None or not is_numeric(field.type):
            raise Refusal(f"its control file totals {name}, which is not a declared number")
        total = Decimal(str(warehouse.value(f"select sum({summed(field)}) from {judged} as j where whole") or 0))
        if not agrees(field, total, [stated]):
            wrong.append(wrong_total(field, total, stated, "the sender"))
    return wrong
