"""Find where a model uses a proxy for sex, race or age, judge it, and edit it out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from proxylens.errors import InputError

if TYPE_CHECKING:
    from proxylens.disparity.certificate.api import certify
    from proxylens.disparity.impact.api import impact
    from proxylens.disparity.indirect.api import indirect_influence
    from proxylens.disparity.remover import DisparateImpactRemover
    from proxylens.edits.api import repair
    from proxylens.estimates.api import estimate_groups
    from proxylens.formats import to_program
    from proxylens.program import Program, parse_rule
    from proxylens.proxies import audit
    from proxylens.report.joint import joint_report
    from proxylens.tradeoffs.api import alternatives

__all__ = [
    "DisparateImpactRemover",
    "InputError",
    "Program",
    "alternatives",
    "audit",
    "certify",
    "estimate_groups",
    "impact",
    "indirect_influence",
    "joint_report",
    "parse_rule",
    "repair",
    "to_program",
]

# Loaded on first use, so that `proxylens --help` does not wait for numba and scikit-learn.
_HOMES = {
    "DisparateImpactRemover": "disparity.remover",
    "Program": "program",
    "alternatives": "tradeoffs.api",
    "audit": "proxies",
    "certify": "disparity.certificate.api",
    "estimate_groups": "estimates.api",
    "impact": "disparity.impact.api",
    "indirect_influence": "disparity.indirect.api",
    "joint_report": "report.joint",
    "parse_rule": "program",
    "repair": "edits.api",
    "to_program": "formats",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'proxylens' has no attribute {name!r}")
    return getattr(import_module(f"proxylens.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
