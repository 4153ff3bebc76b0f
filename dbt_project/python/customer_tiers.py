import pandas as pd


def customer_tiers(revenue: pd.DataFrame) -> pd.DataFrame:
    """The customers who make the first half of revenue are gold, and those who make the next 30% silver."""
    ranked = revenue.sort_values(["revenue_usd", "business_key"], ascending=[False, True])
    amounts = ranked["revenue_usd"].astype("float64")
    share_before = (amounts.cumsum() - amounts) / amounts.sum()
    tier = pd.cut(share_before, [0, 0.5, 0.8, 2], right=False, labels=["gold", "silver", "bronze"])
    return pd.DataFrame({"business_key": ranked["business_key"], "tier": tier.astype("str")})
