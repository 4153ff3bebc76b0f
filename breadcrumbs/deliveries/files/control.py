"""Reads what a sender says in a small file beside a delivery: its row count, totals, or the tag that it replaces."""

import math
from decimal import Decimal
from pathlib import Path

import pydantic
import yaml

from breadcrumbs.declared.settings import Strict, validated
from breadcrumbs.deliveries.refusal import Refusal
from breadcrumbs.engines import Warehouse
from breadcrumbs.errors import UsageError
from breadcrumbs.state.history.contract import Contract

SUFFIXES = (".control.json", ".control.yml", ".control.yaml")


class Control(Strict):
    """The contents of a control file."""

    rows: int | None = None
    totals: dict[str, Decimal] = pydantic.Field(default_factory=dict)
    replaces: str | None = None


def control_beside(path: Path) -> Path | None:
    return next((found for suffix in SUFFIXES if (found := path.with_name(path.name + suffix)).is_file()), None)


def read_control(path: Path | None) -> Control:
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
        if field is None or field.type in ("varchar", "boolean", "date", "timestamp"):
            raise Refusal(f"its control file totals {name}, which is not a declared number")
        column = f"cast({field.slot} as decimal(38,0))" if field.type == "bigint" else field.slot
        total = warehouse.value(f"select sum({column}) from {judged} as j where whole") or 0
        if not (math.isclose(total, stated, rel_tol=1e-12) if field.type == "double" else total == stated):
            told = "does not add up to what the sender says" if field.pii else None
            wrong.append(f"{field.name} {told or f'adds up to {total} where the sender says {stated}'}")
    return wrong
