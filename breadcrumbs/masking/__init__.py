"""The boundary for personal data and secrets: every value, error, name and piece of SQL that leaves asks a `Mask`."""

from breadcrumbs.masking.mask import UNMASKABLE, Mask, PredicateFailed

__all__ = ["UNMASKABLE", "Mask", "PredicateFailed"]
