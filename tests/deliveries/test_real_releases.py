import csv
import datetime as dt
from pathlib import Path

import pytest

from breadcrumbs.conformance.sandbox import day
from breadcrumbs.state import history

DATA = Path(__file__).parents[3] / "shared" / "data"
pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="the public releases in ../shared/data are not here")


def load_series(box, folder):
    """Each loaded release must equal what Python's own reader finds in the file."""
    done = {}
    for path in sorted((DATA / folder).glob("*.csv")):
        number = (dt.date.fromisoformat(path.stem) - day(0)).days
        delivery = done[path.stem] = box.load(number, path)
        with path.open(encoding="utf-8", newline="") as file:
            records = list(csv.DictReader(file))
        assert delivery.source == len(records)
        if delivery.status == "loaded":
            sent = {tuple(record[field.name] for field in box.contract.columns) for record in records}
            kept = {tuple("" if value is None else str(value) for value in row) for row in box.rows(number)}
            assert len(kept & sent) >= delivery.good and len(kept) == delivery.good + delivery.carried
    assert box.failed_checks() == []
    return done


def test_ourairports_countries(box):
    box.declare({"id": "int", **dict.fromkeys(("code", "name", "continent", "wikipedia_link", "keywords"))}, key="code")
    done = load_series(box, "ourairports-countries")
    assert [date for date, delivery in done.items() if delivery.status != "loaded"] == ["2025-01-31"]
    assert box.tuples("select distinct name from src.item__scd2 where code = 'NA'") == [("Namibia",)]
    states = [(done[date].date, box.position) for date in ("2021-11-02", "2021-11-21")]
    assert history.changes(box.warehouse, box.contract, *states).columns == ("keywords", "item_sk")


def test_currency_codes(box):
    columns = dict.fromkeys(("Entity", "Currency", "AlphabeticCode", "NumericCode", "MinorUnit", "WithdrawalDate"))
    box.declare(columns, key=["Entity", "AlphabeticCode", "WithdrawalDate"], allow_empty_key=True)
    done = load_series(box, "currency-codes")
    assert [date for date, delivery in done.items() if delivery.status != "loaded"] == ["2014-08-04", "2024-10-21"]
    assert "fields where the header has 7" in done["2014-08-04"].reason
    last = done["2026-02-01"]
    assert max(last.added, last.changed) == 1
