"""Dagster sensors: snapshot arrival and impact. Installed as `breadcrumb_sensors`."""
