"""Dagster sensors: snapshot arrival and impact, and what all sensors share. Installed as `breadcrumb_sensors`."""
