"""From sqlglot's tree to steps: names are resolved here, once. What cannot be followed raises `Opaque`."""
