sources:
  - name: erp
    description: The order and billing system.
    tables:
      - name: customers
        description: Trade accounts that buy without the sales team.
        config:
          meta:
            breadcrumbs:
              key: [account_no]
        columns:
          - {name: account_no, data_type: string}
          - {name: account_name, data_type: string}
          - {name: contact_email, data_type: string, config: {meta: {pii: true}}}
          - {name: country, data_type: string}
          - {name: status, data_type: string}

      - name: orders
        description: Order headers.
        config:
          meta:
            breadcrumbs:
              key: [order_id]
        columns:
          - {name: order_id, data_type: bigint}
          - {name: customer_key, data_type: string}
          - {name: order_date, data_type: date}
          - {name: order_status, data_type: string}
          - {name: currency, data_type: string}

      - name: order_lines
        description: What each order holds, priced in the order's currency.
        config:
          meta:
            breadcrumbs:
              key: [order_id, line_no]
              rules: {quantity_is_positive: "quantity > 0"}
        columns:
          - {name: order_id, data_type: bigint}
          - {name: line_no, data_type: integer}
          - {name: sku, data_type: string}
          - {name: quantity, data_type: integer}
          - {name: unit_price, data_type: "decimal(10,2)", config: {meta: {source_field: SALES_ITEM.NET_PRICE}}}
          - {name: unit_cost, data_type: "decimal(10,2)", config: {meta: {source_field: SALES_ITEM.STD_COST}}}
