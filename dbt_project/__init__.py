"""The example project, and the macros that `breadcrumbs init` offers to others."""
