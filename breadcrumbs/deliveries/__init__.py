"""From a landing file to history: contracts, reading, quarantine, decisions, checks and erasure."""

from breadcrumbs.deliveries.checks import Check, check_counts, check_history, check_objectives, check_pit
from breadcrumbs.deliveries.decisions import accept, reject, reload, withdraw
from breadcrumbs.deliveries.files.landing import Arrival
from breadcrumbs.deliveries.intake import (
    LoadPreview,
    deliver,
    deliveries,
    load_pending,
    open_refusals,
    pending,
    preview,
)
from breadcrumbs.deliveries.removal.retention import expire
from breadcrumbs.state.history.contract import Contract, contracts, find_contract
from breadcrumbs.state.ledger.journal import Delivery

__all__ = [
    "Arrival",
    "Check",
    "Contract",
    "Delivery",
    "LoadPreview",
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
