"""Pure functions over SQL: dialects, a model's logical steps, their analysis, and tracing. Nothing here connects."""
