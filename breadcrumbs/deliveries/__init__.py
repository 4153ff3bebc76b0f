"""From a landing file to history: contracts, reading, quarantine, decisions, checks and erasure."""

from breadcrumbs.deliveries.checks import Check, check_counts, check_history, check_objectives, check_pit
from breadcrumbs.deliveries.decisions import accept, reject, reload, withdraw
from breadcrumbs.deliveries.intake import Preview, deliver, deliveries, load_pending, open_refusals, pending, preview
from breadcrumbs.deliveries.landing import Arrival
from breadcrumbs.deliveries.retention import expire
from breadcrumbs.history.contract import Contract, contracts, find_contract
from breadcrumbs.ledger.journal import Delivery

__all__ = [
    "Arrival",
    "Check",
    "Contract",
    "Delivery",
    "Preview",
    "accept",
    "check_counts",
    "check_history",
    "check_objectives",
    "check_pit",
    "contracts",
    "deliver",
    "deliveries",
    "expire",
    "find_contract",
    "load_pending",
    "open_refusals",
    "pending",
    "preview",
    "reject",
    "reload",
    "withdraw",
]
