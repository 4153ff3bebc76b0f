# `dagster dev` opens the project in BREADCRUMBS_PROJECT, or else the example in breadcrumbs-demo/.
load_from:
  - python_module:
      module_name: breadcrumb_assets.definitions
      location_name: breadcrumbs
