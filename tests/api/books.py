"""A project with a close, personal data and more causes than fit a page."""

from tests.support import Folder, contract

EMAIL = {"data_type": "string", "config": {"meta": {"pii": True}}}
SALES = contract("sales", {"id": "integer", "code": "string", "amount": "decimal(18,2)", "email": EMAIL}, ["id"])
OUTPUTS = {name: {"type": "duckdb", "path": f"{name}.duckdb"} for name in ("dev", "other")}
FILES = {
    "profiles.yml": {"shop": {"target": "dev", "outputs": OUTPUTS}},
    "breadcrumbs.yml": "settle_seconds: 0",
    "models/sources.yml": {"sources": [{"name": "shop", "tables": [SALES]}]},
    "models/lines.sql": "select *, upper(email) as loud from {{ source('shop', 'sales') }} where amount > 0",
    "models/totals.sql": "select code, sum(amount) as total, count(*) as n from {{ ref('lines') }} group by 1",
    "models/ranked.sql": "select code, any_value(amount) as picked from {{ ref('lines') }} group by 1",
}
NORWAY = "code = 'NO'"


def sales(more=0):
    """Thirty sales in Norway, each of its id and `more`, one in a country named like a tag, and a refund."""
    rows = "".join(f"{n},NO,{n + more}.25,zqmail{n}@x\n" for n in range(1, 31))
    return f"id,code,amount,email\n{rows}31,<b>SE,7.00,zqmail31@x\n32,NO,-5.00,zqmail32@x\n"


def new_books(directory):
    folder = Folder.new(directory, FILES, models={"+materialized": "table"})
    folder.deliver("shop.sales", "2025-09-30", sales())
    folder.run()
    folder.sealed = folder.project.close("september", who="controller")
    folder.deliver("shop.sales", "2025-10-31", sales(1))
    folder.run()
    return folder
