"""dbt imports every top-level module named `dbt_*`, and starts the classes in its `plugins`."""

from breadcrumbs.dbt_hook.plugin import Breadcrumbs

plugins = [Breadcrumbs]
