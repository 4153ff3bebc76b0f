"""Cases that every engine must pass. `breadcrumbs conformance` runs them on a target, in schemas of their own."""
