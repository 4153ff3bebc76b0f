# Read by `dagster dev` in this folder.
telemetry:
  enabled: false
nux:
  enabled: false
