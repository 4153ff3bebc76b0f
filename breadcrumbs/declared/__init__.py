"""What the user and dbt declared: settings, profile and manifest, and the child process that asks dbt for them."""
