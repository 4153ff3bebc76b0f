track: true

python_assets:
  marts.customer_tiers:
    function: python/customer_tiers.py:customer_tiers
    description: Each paying customer's tier, by its share of revenue. Computed in pandas.
    inputs: {revenue: customer_revenue}
    owner: sales-operations@example.com
    columns:
      business_key: [revenue.business_key]
      tier: [revenue.revenue_usd, revenue.business_key]
