from dbt.plugins.manager import dbtPlugin


class Breadcrumbs(dbtPlugin):
    pass
