"""A report's colour. Its banner is green only when nothing else in it fails or is in doubt."""

from collections.abc import Iterable, Iterator
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar

from proxylens.report.parts import Banner, Link, Report, Tone, spaced

T = TypeVar("T")
VERDICTS: dict[str, tuple[Tone, str]] = {
    "found": ("fails", "FOUND"),
    "none_found": ("passes", "NONE FOUND"),
    "inconclusive": ("caution", "INCONCLUSIVE"),
}
_GRAVEST_FIRST: tuple[Tone, ...] = ("fails", "caution", "earlier", "plain", "passes")
_BUT = {"fails": ", BUT A CHECK FAILS", "caution": ", WITH CAUTIONS"}
_SEE = {"fails": "For what fails, see: ", "caution": "For the cautions, see: "}


def gravest(tones: Iterable[Tone]) -> Tone:
    return min(tones, key=_GRAVEST_FIRST.index, default="passes")


def settled(report: Report) -> Report:
    """With a banner that is as grave as anything below it, and that then says where to look.

    Every report passes through here, so a view only has to mark each failure where it shows it.
    """
    banner = report.banner
    tone = gravest([banner.tone, *_alarms([report.answers, report.glance, report.sections])])
    if tone == banner.tone:
        return report
    places = [Link(one.title, one.anchor) for one in report.sections if tone in _alarms(one)]
    sentences = [*banner.sentences, *([[_SEE[tone], spaced(places, " · ")]] if places else [])]
    label = banner.label + (_BUT[tone] if banner.tone in ("passes", "plain") else "")
    return replace(report, banner=Banner(tone, label, sentences))


def calmed(part: T) -> T:
    """Without red or amber: for what was true of a model that has since been replaced."""
    if isinstance(part, list | tuple):
        return type(part)(map(calmed, part))
    if not is_dataclass(part) or isinstance(part, type):
        return part
    inner = {field.name: calmed(getattr(part, field.name)) for field in fields(part)}
    return replace(part, **inner | ({"tone": "earlier"} if inner.get("tone") in _BUT else {}))


def _alarms(part: Any) -> Iterator[Tone]:
    """The tone of everything in a part that fails or is in doubt, at any depth."""
    if isinstance(part, list | tuple):
        for item in part:
            yield from _alarms(item)
    elif is_dataclass(part):
        if (tone := getattr(part, "tone", None)) in _BUT:
            yield tone
        yield from _alarms(list(vars(part).values()))
