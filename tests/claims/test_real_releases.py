"""Real releases, with edits between them, end in what plain dbt builds from the last file."""

import duckdb
import pytest

from tests.claims.oracle import contents
from tests.support import ROOT, Folder, contract

RELEASES = sorted((ROOT.parent / "shared/data/ourairports-countries").glob("*.csv"))
COLUMNS = {"id": "integer", **dict.fromkeys(("code", "name", "continent", "wikipedia_link", "keywords"), "string")}
EMPTY = "2025-01-31"
FILES = {
    "models/sources.yml": {
        "sources": [{"name": "geo", "tables": [contract("country", COLUMNS, ["code"], max_deleted=0.2)]}]
    },
    "macros/label.sql": "{% macro label(name) %}upper({{ name }}){% endmacro %}",
    "seeds/continents.csv": "continent,title\nEU,Europe\nAS,Asia\nAF,Africa\nNA,North America\n",
    "models/named.sql": """
        select code, {{ label('name') }} as name, title
        from {{ source('geo', 'country') }} left join {{ ref('continents') }} using (continent)
    """,
    "models/counts.sql": """
        {{ config(post_hook="delete from {{ this }} where countries < 20") }}
        select title, count(*) as countries, min(name) as first_name from {{ ref('named') }} group by title
    """,
    "models/searchable.sql": "select code, keywords from {{ source('geo', 'country') }} where keywords is not null",
}
EDITS = {
    "2021-12-06": ("macros/label.sql", "upper", "lower"),
    "2022-06-24": ("seeds/continents.csv", "AF,Africa", "AF,Afrika\nOC,Oceania"),
    "2022-11-03": ("models/counts.sql", "< 20", "< 45"),
    "2025-02-21": ("macros/label.sql", "lower", "reverse"),
}


@pytest.mark.soak
@pytest.mark.skipif(not RELEASES, reason="the public releases in ../shared/data are not here")
def test_each_release_of_ourairports_in_turn(tmp_path):
    ours, plain = (Folder.new(tmp_path / name, FILES, models={"+materialized": "table"}) for name in ("ours", "plain"))
    ours.cli("init")
    actions = {}
    for path in RELEASES:
        for folder in (ours, plain) if path.stem in EDITS else ():
            folder.edit(*EDITS[path.stem])
        ours.cli("deliver", "geo.country", path, "--date", path.stem)
        actions[path.stem] = ours.run(expect=None)
        if path.stem == EMPTY:
            ours.cli("reject", f"geo.country@{EMPTY}#1", "--who", "operations", "--why", "it has no rows")
    assert actions["2021-11-21"]["named"] == actions["2022-09-20"]["counts"] == "skipped"
    assert actions["2022-11-03"]["counts"] == actions["2025-02-21"]["named"] == "rebuilt"

    with duckdb.connect(plain.dir / "warehouse.duckdb") as connection:
        connection.execute("create schema geo")
        last = "read_csv(?, types = {'id': 'integer'})"
        connection.execute(f"create table geo.country as from {last}", [str(RELEASES[-1])])
    plain.dbt("build")
    places = {name: f"main.{name}" for name in ("named", "counts", "searchable", "continents")}
    assert contents(ours, places) == contents(plain, places)
    assert len(ours.rows("select code from main.named")) == 249
    ours.cli("run", "--verify")
