"""Holds the way from a delivered file to history: landing, reading, quarantine, decisions, checks and removal."""

from breadcrumbs.deliveries.checks import Check, check_counts, check_history, check_objectives, check_pit
from breadcrumbs.deliveries.decisions import accept, reject, reload, withdraw
from breadcrumbs.deliveries.files.landing import Arrival
from breadcrumbs.deliveries.intake import deliver, deliveries, load_pending, open_refusals, pending, preview

__all__ = [
    "Arrival",
    "Check",
    "accept",
    "check_counts",
    "check_history",
    "check_objectives",
    "check_pit",
    "deliver",
    "deliveries",
    "load_pending",
    "open_refusals",
    "pending",
    "preview",
    "reject",
    "reload",
    "withdraw",
]
