sources:
  - name: billing
    description: Tables that a loader updates in place. They have no contract and no files.
    tables:
      - name: credit_notes
        description: Money given back to shops.
        columns:
          - {name: credit_note_id, data_tests: [unique]}
          - {name: synced_at, description: When the loader last wrote the row.}
