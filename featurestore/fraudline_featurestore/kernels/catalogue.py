"""How a feature is named, and what an alert says when that feature drives it."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Feature:
    name: str
    reason: str
    """A stable code, shared by features that tell the same story."""
    text: str
    """A `str.format` template that may show the feature's `{value}`."""
