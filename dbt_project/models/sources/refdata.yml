sources:
  - name: refdata
    description: Reference data, which comes in dated releases.
    tables:
      - name: country
        description: Country codes, names and sales regions.
        config:
          meta:
            breadcrumbs:
              key: [code]
              tag_prefix: v
              rules: {code_is_iso: "length(code) = 2"}
        columns:
          - {name: code, data_type: string}
          - {name: name, data_type: string}
          - {name: region, data_type: string}
          - {name: keywords, data_type: string, description: Other names to search by. No model reads them.}

      - name: fx_rate
        description: US dollars for one unit of a currency, by month. The rates are made up.
        config:
          meta:
            breadcrumbs:
              key: [currency, month]
              tag_prefix: v
        columns:
          - {name: currency, data_type: string}
          - {name: month, data_type: string}
          - {name: usd_rate, data_type: "decimal(10,6)"}
