models:
  - name: customer_overview
    description: One row for each customer, with what it has paid for.

  - name: country_overview
    description: One row for each country that has revenue.
