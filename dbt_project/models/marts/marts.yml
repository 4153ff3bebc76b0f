models:
  - name: revenue_by_country
    description: Units, revenue and profit of paid orders, by the customer's country.
    config:
      meta: {owner: finance-analytics@example.com}

  - name: customer_revenue
    description: What each customer has paid for.
    config:
      meta: {owner: sales-operations@example.com}

  - name: credits_by_month
    description: What was given back to shops, by the month of the credit note.
    config:
      meta: {owner: finance-analytics@example.com}

  - name: revenue_by_month
    description: The third quarter's revenue by region, with a column for each month.
    config:
      meta: {owner: finance-analytics@example.com}
    columns:
      - name: region
        data_tests: [unique]
