"""Personal values and secrets are planted, and every command's output, export, log and event is searched."""

import json

import pytest
from starlette.testclient import TestClient

from breadcrumb_assets.cli.main import COMMANDS
from breadcrumb_assets.instance import dagster_home
from breadcrumbs.explorer.server import make_app
from tests.masking.planted import everything_in, files_in, leaks, members_of
from tests.support import Folder, contract

pytestmark = pytest.mark.slow

SECRETS = {"SALT": "zqsal", "TOKEN": "zqtoken'0123456789", "PIN": "918273645", "HOOKED": "zqhook", "META": "zqmet"}
SECRET = ("zqsal", "zqtoken", "'123456789", "918273645", "zqhook", "zqmet")
PERSONAL = ("zqmail", "zqbroken", "zqbad", "zqextra", "zqliteral", "zqheader")
EMAIL = {"data_type": "string", "config": {"meta": {"pii": True}}}
SHOPS = "code,name,email,country,extra\n7,Oak,zqmail7@x,GB,zqextra\n8,Elm,zqmail8@x,NO,zqextra\n"
SHOPS += "6,Ash,zqliteral,GB,zqextra\n"
BROKEN = "9,Slate Table,\nzqbroken@x,GB,open\n,Nameless,zqbad@x,GB,zqextra\n"
FILES = {
    "breadcrumbs.yml": {
        "settle_seconds": 0,
        "track": True,
        "openlineage": {"file": "events/lineage.jsonl"},
        "python_assets": {"main.framed": {"function": "frame.py:framed", "inputs": {"shops": "shops"}}},
    },
    "events/README": "",
    "frame.py": "def framed(shops):\n    return shops.assign(n=[int(m) if 'frame' in m else 0 for m in shops.email])\n",
    "models/all.yml": {
        "sources": [
            {
                "name": "crm",
                "tables": [
                    contract(
                        "shops",
                        {"code": "string", "name": "string", "email": EMAIL, "country": "string"},
                        ["code"],
                        filter="email <> 'zqliteral'",
                    )
                ],
            }
        ],
        "models": [{"name": "configured", "config": {"meta": {"salt": "{{ env_var('META') }}"}}}],
    },
    "models/shops.sql": "select * from {{ source('crm', 'shops') }} where email <> 'zqliteral'",
    "models/keyless.sql": "select upper(email) as loud, country from {{ ref('shops') }}",
    "models/wide.sql": "pivot (select country, email from {{ ref('shops') }}) on email using count(*)",
    "models/numbered.sql": "select cast(if(email like '%cast%', email, null) as int) as n from {{ ref('shops') }}",
    "models/salted.sql": """
        {{ config(post_hook="select '{{ env_var('HOOKED') }}'") }}
        with joined as (select code, code || '{{ env_var('SALT') }}' as plain from {{ ref('shops') }})
        select code, md5(plain) as a, md5('{{ env_var('TOKEN') | replace("'", "''") }}' || code) as b,
               md5('{{ env_var('SALT') | upper }}' || '{{ env_var('TOKEN')[9:] }}') as c,
               md5('{{ env_var('TOKEN') | replace("'", "") }}' || {{ env_var('PIN') | float }}) as d
        from joined where length(code) <> {{ env_var('PIN') }}""",
    "models/configured.sql": "select md5(code || '{{ model.config.meta.salt }}') as a from {{ ref('shops') }}",
    "models/kept.sql": """
        {{ config(materialized='incremental', unique_key='code') }}
        select code, email, md5(code || '{{ env_var('SALT') }}') as a from {{ ref('shops') }}
        {% if is_incremental() %} where code not in (select code from {{ this }}) {% endif %}""",
    "tests/casts.sql": "from {{ ref('shops') }} where cast(if(email like '%test%', email, null) as int) = 1",
}
NO_VALUES = {
    "mcp",
    "demo",
    "init",
    "remove",
    "ui",
    "explore",
    "spark",
    "conformance",
    "contract",
    "deliver",
    "pin",
    "sign",
}
GIVE_ROWS = {"sql"}
TAG, SEVEN = "crm.shops@2025-02-28#1", ("--where", "code = '7'")
WITH_CSV = [
    ("explain", "shops", "email", *SEVEN),
    ("explain", "salted", "a", *SEVEN),
    ("explain", "salted", "b", *SEVEN, "--schema", "january"),
    ("explain", "kept", "a", *SEVEN),
    ("explain", "keyless", "loud", "--where", "loud = 1"),
    ("why-changed", "keyless", "loud", "--where", "country = 'GB'", "--since", "january"),
    ("why-missing", "shops", "--where", "code = '9'"),
    ("why-missing", "shops", "--where", "code = '6'"),
    ("why-missing", "shops", "--where", "code like 'z%'"),
    ("why-missing", "shops", "--where", "name = 'Nameless'"),
    ("why-missing", "salted", "--where", "code = '7' and a = ''"),
    ("follow", "keyless", "--where", "country = 'GB'"),
    ("follow", "crm.shops", *SEVEN),
    ("compare", "january", "current"),
    *(("sample", name, "--schema", "january", "--size", 3, "--seed", 1) for name in ("keyless", "salted", "wide")),
    ("blast", "crm.shops.email"),
    ("blast", "wide.zqmai"),
    ("impact", TAG),
    ("coverage",),
    ("reconcile",),
]
OTHERS = [
    *(("status",), ("plan",), ("graph",), ("drift",), ("check-change",), ("close", "january", "--verify")),
    *(("preview", name) for name in ("salted", "configured", "wide", "shops")),
    ("erase", "crm.shops", "--key", "8", "--dry-run"),
    ("closes",),
]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patched:
        for name, value in SECRETS.items():
            patched.setenv(name, value)
        folder = Folder.new(tmp_path_factory.mktemp("shop"), FILES, models={"+materialized": "table"})
        folder.said = {}

        def say(*arguments, expect=None):
            said = folder.cli(*arguments, expect=expect)
            folder.said[(*arguments, len(folder.said))] = f"{said.out}\n{said.err}".lower()
            return said

        folder.say = say
        folder.deliver("crm.shops", "2025-01-31", SHOPS + BROKEN)
        say("run", "--json", expect=0)
        say("close", "january", "--json", expect=0)
        folder.deliver("crm.shops", "2025-02-28", SHOPS.replace("mail7", "mail77") + BROKEN)
        say("run", "--verify", "--json")
        yield folder


def test_no_answer_holds_one(shop):
    for arguments in WITH_CSV:
        for form in ((), ("--json",), ("--csv",)):
            shop.say(*arguments, *form)
    for arguments in OTHERS:
        shop.say(*arguments, "--json")
    shop.say("replay", "--cut", "2025-01-31", "--schema", "again", "--as-now", "kept", "--json", expect=0)
    for name, options in (("plain", ()), ("full", ("--with-data",))):
        shop.say("evidence", "january", "--out", shop.dir / f"{name}.zip", *options, expect=0)
        shop.say("verify-evidence", shop.dir / f"{name}.zip", "--json", expect=0)
    shop.say("sample", "shops", "--schema", shop.dir / "full.zip", "--size", 9, "--seed", 1, expect=0)
    shop.say("close", "february", "--restates", "january", expect=0)
    shop.say("evidence", "february", "--out", shop.dir / "restated.zip", expect=0)
    zips = {name: members_of(shop.dir / f"{name}.zip") for name in ("plain", "restated")}
    assert leaks(shop.said | zips, *PERSONAL, *SECRET) == []
    assert leaks({"zip": members_of(shop.dir / "full.zip")}, *SECRET) == []


def test_no_review_holds_one(shop):
    edits = {"shops": ("select *", "select * replace (email || 'y' as email)"), "salted": ("as a,", "as a, plain,")}
    for name, (old, new) in edits.items():
        shop.edit(f"models/{name}.sql", old, new)
    said = [shop.say("review", form, expect=1).out for form in ("--json", "--markdown")]
    shown = shop.cli("review", "--show-pii", "--json", expect=1).out.lower()
    for name, (old, new) in edits.items():
        shop.edit(f"models/{name}.sql", new, old)
    assert all("keyless" in text for text in said) and leaks(shop.said, *PERSONAL, *SECRET) == []
    assert "zqmail" in shown and leaks({"shown": shown}, *SECRET) == []


def test_show_pii_shows_personal_values_and_no_secret(shop):
    asking = [
        one for one in WITH_CSV if one[0] in ("explain", "why-changed", "why-missing", "follow", "compare", "blast")
    ]
    said = {one: shop.cli(*one, "--show-pii", "--json", expect=None).out.lower() for one in asking}
    assert {one[0] for one, text in said.items() if "zq" in text} == {one[0] for one in asking}
    assert leaks(said, *SECRET) == []


def test_a_model_with_a_secret_is_explained_and_sealed(shop, monkeypatch):
    seal = shop.json("close", "january", "--verify")["entries"][0]["seal"]
    checked = shop.json("verify-evidence", shop.dir / "full.zip", "--seal", seal)
    assert "SALT" in next(table["detail"] for table in checked["tables"] if table["name"] == "salted")
    asked = ("explain", "configured", "a", "--where", "a = md5('7zqmet')", "--schema", "january")
    assert shop.json(*asked)["complete"]
    monkeypatch.setenv("META", "other")
    assert "META" in shop.json(*asked)["gaps"][0]["reason"]
    assert shop.json("close", "january", "--verify")["intact"]


def test_the_key_of_a_broken_record_is_masked_in_the_explorer(shop):
    client = TestClient(make_app(shop.project), base_url="http://localhost")
    records = client.get("/api/quarantine", params={"tag": TAG}).json()["rows"]
    pages = [
        client.get("/api/follow", params={"tag": TAG, "file": one["file"], "line": one["line"]}) for one in records
    ]
    pages += [
        client.get(
            "/api/missing", params={"table": "shops"}, headers={"X-Typed": "filters=" + json.dumps({"code": ">x"})}
        )
    ]
    pages += [client.get(f"/api/{route}", params={"table": "salted"}) for route in ("table", "rows")]
    assert [page.status_code for page in pages] == [200] * 6
    assert leaks({page.url: page.text.lower() for page in pages}, *PERSONAL, *SECRET) == []


def test_no_error_holds_one(shop):
    for day, word in enumerate(("cast", "test", "frame"), 1):
        shop.deliver("crm.shops", f"2025-03-0{day}", SHOPS.replace("zqmail7", f"zqmail{word}"))
        assert "withheld" in shop.say("run", "--json", expect=1).out
    shop.deliver("crm.shops", "2025-03-04", "7,name,zqheader@x,GB\n")
    shop.edit("models/salted.sql", "code || '", "no_such_column || '")
    assert "no_such_column" in shop.say("run", expect=1).out
    shop.say("reload", "crm.shops@2025-03-04#1")
    shop.say("reject", "crm.shops@2025-03-04#2")
    shop.say("accept", TAG)
    shop.say("withdraw", TAG)
    shop.say("status", "--json")
    assert leaks(shop.said, *PERSONAL, *SECRET) == []
    assert {asked[0] for asked in shop.said} | NO_VALUES | GIVE_ROWS == set(COMMANDS)


def test_no_event_log_or_capsule_holds_one(shop):
    recorded = files_in(dagster_home(shop.project), shop.dir / "events")
    assert any("materializ" in text for text in recorded.values()) and recorded[shop.dir / "events/lineage.jsonl"]
    assert leaks(recorded, *PERSONAL, *SECRET) == []
    assert leaks({"the warehouse": everything_in(shop)}, *SECRET, "zqextra") == []
    assert leaks({"the reasons": str(shop.rows("select reason from ledger.builds"))}, "zqmailcast") == []
