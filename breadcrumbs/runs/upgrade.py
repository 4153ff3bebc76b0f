"""Brings a ledger that an earlier format wrote up to this one, before a target's first run, close or erasure."""

from breadcrumbs.engines import Warehouse
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.state.catalog.code import UNPROVEN
from breadcrumbs.state.catalog.locations import main_target
from breadcrumbs.state.ledger import scrub
from breadcrumbs.state.ledger.erasures import erasures

SHOWED_A_SECRET = "an earlier release wrote a value from the environment into its capsules"


def upgrade_ledger(project: ParsedProject, warehouse: Warehouse) -> bool:
    """Says whether there was anything to do. There is until a run is recorded in this format."""
    if not scrub.is_due(warehouse, project.target):
        return False
    with warehouse.turns.sole_writer(), warehouse.transaction():
        if erasures(warehouse) and main_target(project, warehouse) == project.target:
            scrub.rekey_erasures(warehouse, project.erasure_keys(create=True)[0])
        survey = project.survey
        shown = scrub.scrub_secrets(
            warehouse, survey.parsed_environment, survey.environment or survey.parsed_environment
        )
        builds = Builds.read(warehouse)
        for record in filter(None, (builds.get(node.relation) for node in project.manifest.built)):
            if record.key in shown and not record.keeps_history:
                builds.add(record.but(code={UNPROVEN: SHOWED_A_SECRET}))
        builds.save(warehouse)
    return True
