"""The example's deliveries, and its loader's table. The same size and seed give the same files."""

import datetime as dt
from dataclasses import dataclass
from pathlib import Path

import duckdb

from breadcrumbs.sql.text import literal

# code, name, region, currency, customers in every 200
COUNTRIES = [
    ("CZ", "Czech Republic", "Europe", "EUR", 1),
    ("TR", "Turkey", "Europe", "EUR", 7),
    ("DE", "Germany", "Europe", "EUR", 36),
    ("FR", "France", "Europe", "EUR", 24),
    ("NL", "Netherlands", "Europe", "EUR", 14),
    ("NO", "Norway", "Europe", "EUR", 8),
    ("GB", "United Kingdom", "Europe", "GBP", 28),
    ("US", "United States", "Americas", "USD", 40),
    ("CA", "Canada", "Americas", "USD", 12),
    ("BR", "Brazil", "Americas", "USD", 8),
    ("JP", "Japan", "Asia Pacific", "USD", 10),
    ("AU", "Australia", "Asia Pacific", "USD", 8),
    ("NA", "Namibia", "Africa", "USD", 1),
    ("ZA", "South Africa", "Africa", "USD", 3),
]
FIRST_DAY, MONTH_END = dt.date(2025, 9, 1), dt.date(2025, 9, 30)
SMALLEST = 1_000  # order lines
# The same at any size, and all from before the first day.
CREDIT_NOTES = """
    select cast(id as integer) as credit_note_id, substring(issued, 1, 7) as credit_month, reason,
        cast(amount as decimal(10, 2)) as amount_usd, cast(issued || ' 18:00:00' as timestamp) as synced_at
    from (values
        (1, '2025-07-08', 'damaged', 84.50), (2, '2025-07-17', 'returned', 310.00), (3, '2025-07-29', 'late', 45.00),
        (4, '2025-08-05', 'returned', 120.00), (5, '2025-08-14', 'damaged', 62.25), (6, '2025-08-27', 'late', 30.00)
    ) as notes (id, issued, reason, amount)"""


@dataclass(frozen=True)
class File:
    dataset: str
    date: dt.date
    path: Path


def write_deliveries(folder: Path, order_lines: int, seed: int = 1) -> list[File]:
    """In the order in which they arrive."""
    orders = order_lines // 4
    customers = max(200, order_lines // 40)
    deliveries = [
        ("refdata.country", FIRST_DAY, countries({})),
        ("refdata.fx_rate", FIRST_DAY, _FX_RATES),
        ("crm.customers", MONTH_END, _crm_customers(corrected=False)),
        ("erp.customers", MONTH_END, _ERP_CUSTOMERS),
        ("erp.orders", MONTH_END, _orders(orders, customers)),
        ("erp.order_lines", MONTH_END, _order_lines(orders)),
        ("crm.customers", MONTH_END, _crm_customers(corrected=True)),
        ("refdata.country", dt.date(2025, 10, 1), countries({"TR": "Türkiye"})),
    ]
    files = []
    with duckdb.connect() as engine:
        engine.execute(f"create macro pick(n, what, choices) as cast(hash(n, what, {seed}) % choices as integer)")
        engine.execute(f"create table shops as {_shops(customers)}")
        for number, (dataset, date, query) in enumerate(deliveries):
            (folder / str(number)).mkdir()
            files.append(File(dataset, date, folder / str(number) / f"{dataset.partition('.')[2]}.csv"))
            engine.execute(f"copy ({query}) to {literal(str(files[-1].path))} (header)")
    return files


def write_spare_release(path: Path) -> None:
    """A release that renames the country of one customer in 200."""
    duckdb.sql(f"copy ({countries({'TR': 'Türkiye', 'CZ': 'Czechia'})}) to {literal(str(path))} (header)")


def countries(renamed: dict[str, str]) -> str:
    rows = ", ".join(
        f"({literal(code)}, {literal(renamed.get(code, name))}, {literal(region)}, {literal(name.lower())})"
        for code, name, region, _, _ in COUNTRIES
    )
    return f"from (values {rows}) as release (code, name, region, keywords)"


def _shops(customers: int) -> str:
    codes = [code for code, _, _, _, share in COUNTRIES for _ in range(share)]
    currencies = [currency for _, _, _, currency, share in COUNTRIES for _ in range(share)]
    return f"""
        select n, n % 3 <> 0 as in_crm, n % 17 <> 0 as active,
            ['Copper', 'Harbour', 'Linden', 'Old Mill', 'Saffron', 'Slate'][1 + pick(n, 'first', 6)] || ' '
                || ['Cookshop', 'Home', 'Kitchens', 'Pantry', 'Table'][1 + pick(n, 'last', 5)] || ' ' || n as name,
            if(n % 5 = 1, ' Shop' || n || '@Example.com', 'shop' || n || '@example.com') as email,
            {literal(codes)}[1 + ((n - 1) * 37) % 200] as country,
            {literal(currencies)}[1 + ((n - 1) * 37) % 200] as currency
        from range(1, {customers + 1}) as numbers (n)"""


def _crm_customers(*, corrected: bool) -> str:
    """The correction mends one of two bad addresses."""
    bad = "4" if corrected else "4, 8"
    return f"""
        select n as customer_id, name, if(n in ({bad}), replace(email, '@', ' at '), email) as email,
            country as country_code, cast(active as integer) as is_active
        from shops where in_crm order by n"""


_ERP_CUSTOMERS = """
    select printf('%07d', n) as account_no, name as account_name, email as contact_email, country,
        if(active, 'open', 'closed') as status
    from shops where not in_crm order by n"""

_FX_RATES = """
    select currency, '2025-0' || month as month, rate + if(currency = 'USD', 0, (month - 8) * 0.005) as usd_rate
    from (values ('USD', 1.0), ('EUR', 1.16), ('GBP', 1.34)) as rates (currency, rate), range(7, 10) as months (month)
    order by all"""


def _orders(orders: int, customers: int) -> str:
    return f"""
        select id as order_id, if(in_crm, 'crm-' || n, printf('erp-%07d', n)) as customer_key,
            date '2025-07-01' + cast((id - 1) * 92 // {orders} as integer) as order_date,
            case pick(id, 'status', 20) when 0 then 'cancelled' when 1 then 'open' else 'paid' end as order_status,
            currency
        from range(1, {orders + 1}) as ids (id) join shops on n = 1 + (id * 7) % {customers}
        order by id"""


def _order_lines(orders: int) -> str:
    """One line has a quantity of nothing, and one a quantity that is not whole."""
    return f"""
        select 1 + n // 4 as order_id, 1 + n % 4 as line_no, 'KW-' || (100 + pick(n, 'sku', 400)) as sku,
            case n when 41 then '0' when 122 then '2.5' else cast(1 + pick(n, 'units', 12) as varchar) end as quantity,
            cast(4.95 + pick(n, 'sku', 400) * 0.25 as decimal(10, 2)) as unit_price,
            cast(2.80 + pick(n, 'sku', 400) * 0.15 as decimal(10, 2)) as unit_cost
        from range({orders * 4}) as numbers (n)"""
