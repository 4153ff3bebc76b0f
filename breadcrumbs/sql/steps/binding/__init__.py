"""Turns sqlglot's tree into steps. Names are resolved here, once. What cannot be followed raises `Opaque`."""
