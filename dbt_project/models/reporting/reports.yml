exposures:
  - name: board_pack
    label: Quarterly board pack
    type: dashboard
    owner: {name: Finance analytics, email: finance-analytics@example.com}
    depends_on: ["metric('gross_profit')", "ref('revenue_by_month')"]
    config:
      meta:
        breadcrumbs:
          consumers:
            - {name: Chief financial officer, email: cfo@example.com, use_case: Reports results to the board}

  - name: country_sales_return
    label: Sales return by country
    type: analysis
    owner: {name: Finance analytics, email: finance-analytics@example.com}
    depends_on: ["ref('country_overview')"]
    config:
      meta:
        breadcrumbs:
          columns: [country_overview.code, country_overview.country_name, country_overview.revenue_usd]
          consumers:
            - {name: Tax manager, email: tax@example.com, use_case: Files the quarterly sales return}

  - name: reorder_campaign
    label: Reorder campaign
    type: application
    owner: {name: Sales operations, email: sales-operations@example.com}
    depends_on: ["ref('customer_overview')"]
    config:
      meta:
        breadcrumbs:
          columns: [customer_overview.email_std, customer_overview.last_order_date]
          consumers:
            - {name: Campaign manager, email: campaigns@example.com, use_case: Writes to shops that have gone quiet}
