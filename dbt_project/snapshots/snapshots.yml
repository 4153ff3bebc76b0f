snapshots:
  - name: credit_note_versions
    description: Each amount that a credit note has had, as dbt keeps it.
