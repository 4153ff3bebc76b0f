# A wholesaler of kitchenware. It sells to shops in many countries, and knows them from two systems.
name: wholesaler
version: "1.0.0"
profile: wholesaler

flags:
  send_anonymous_usage_stats: false

models:
  wholesaler:
    integration:
      +schema: integration
      +materialized: table
    marts:
      +schema: marts
      +materialized: table
    exposure:
      +schema: exposure
      +materialized: view
    reporting:
      +schema: marts
      +materialized: table
