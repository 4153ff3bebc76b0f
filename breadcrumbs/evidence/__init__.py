"""The evidence of a close: one zip that an auditor can read, and check without the project or the warehouse."""
