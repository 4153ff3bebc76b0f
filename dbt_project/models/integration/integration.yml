models:
  - name: int_customer
    description: Every active customer of the CRM and the ERP, with its country.
    config:
      meta: {owner: data-platform@example.com}
    columns:
      - name: business_key
        description: The system and its id, as in `crm-7`.
        data_tests: [unique, not_null]
      - name: email_std
        description: The address in lower case, without spaces around it.

  - name: int_orders
    description: Orders of active customers, with the month's exchange rate.
    config:
      meta: {owner: data-platform@example.com}
    columns:
      - name: order_id
        data_tests: [unique]
      - name: usd_rate
        data_tests: [not_null]

  - name: int_order_lines
    description: The lines of paid orders, in US dollars.
    config:
      unique_key: [order_id, line_no]
      meta: {owner: data-platform@example.com}

  - name: int_credit_notes
    description: The credit notes. A build takes only those synced since the last, so it misses an unstamped correction.
