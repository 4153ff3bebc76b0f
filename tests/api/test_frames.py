import datetime as dt
from decimal import Decimal

import pyarrow as pa
import pytest

from breadcrumbs.util.results import Rows

HASH = "0123456789abcdef" * 4


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([Decimal("0.10"), None, 3], [Decimal("0.10"), None, Decimal(3)]),
        ([2**63, None, -1], [Decimal(2**63), None, Decimal(-1)]),
        ([2**53 + 1, None], [2**53 + 1, None]),
        ([2**53 + 1, 0.5], [str(2**53 + 1), "0.5"]),
        ([dt.date(2025, 1, 1), dt.datetime(2025, 1, 1, 9)], ["2025-01-01", "2025-01-01T09:00:00"]),
        ([Decimal("1.50"), "***"], ["1.50", "***"]),
        ([Decimal("NaN"), Decimal(1)], ["NaN", "1"]),
        ([{"id": 1}, {"code": "NO"}, None], ['{"id": 1}', '{"code": "NO"}', None]),
    ],
)
def test_no_value_is_rounded_or_cut_to_fit_a_column(values, expected):
    found = Rows({"a": value} for value in values).to_arrow()
    assert found["a"].to_pylist() == expected


@pytest.mark.parametrize("capsule", [{"prov_hash": HASH}, f'("{{a}}",{{}},{HASH},,1)', f'{{"prov_hash":"{HASH}"}}'])
def test_a_capsule_is_left_out_unless_asked_for(capsule):
    rows = Rows([{"id": 1, "trace": None, "trace_1": capsule}, {"id": 2, "trace": capsule, "trace_1": None}])
    assert rows.to_arrow().column_names == ["id"]
    assert rows.to_arrow(trace=True).column_names == ["id", "trace", "trace_1"]


def test_a_users_own_column_named_trace_stays():
    assert Rows([{"trace": "an amount of zinc"}]).to_arrow() == pa.table({"trace": ["an amount of zinc"]})
