sources:
  - name: crm
    description: The sales team's system.
    tables:
      - name: customers
        description: Shops that the sales team looks after, exported whole at each month end.
        config:
          meta:
            breadcrumbs:
              key: [customer_id]
              rules: {email_has_at_sign: "email like '%@%'"}
        columns:
          - {name: customer_id, data_type: integer}
          - {name: name, data_type: string}
          - {name: email, data_type: string, config: {meta: {pii: true}}}
          - {name: country_code, data_type: string}
          - {name: is_active, data_type: integer}
