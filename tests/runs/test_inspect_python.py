import pytest

from breadcrumbs.runs.nodes.inspect_python import unwatchable


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("import pandas as pd; id = 1; return dbt.ref('a').df().assign(id=id)", None),
        ("return session.sql('select * from a')", None),
        ("import requests", "imports requests"),
        ("from pandas import read_csv", "imports pandas.read_csv"),
        ("import datetime; return datetime.date.today()", "uses .today"),
        ("return open('rates.csv')", "uses open()"),
        ("return session.cursor()", "uses its session in a way that cannot be watched"),
        ("return dbt.ref('a').filter('random() < 0.5')", "holds SQL that cannot be watched"),
        ("return (", "cannot be parsed"),
    ],
)
def test_python_that_reaches_past_its_inputs_is_named(body, reason):
    assert unwatchable(f"def model(dbt, session):\n    {body}", session_is_watched=True) == reason
