"""The options of `impact`, checked once."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

from proxylens.disparity.impact.counts import Request
from proxylens.disparity.impact.totals import SELECTED, Totals
from proxylens.disparity.outcomes import DecisionOptions, thresholds_in
from proxylens.errors import InputError, listing, quote
from proxylens.files import PathLike
from proxylens.groups import PopulationOptions, attribute_names
from proxylens.groups.options import column_names
from proxylens.policy import reviewed
from proxylens.streams.opening import StreamOptions
from proxylens.tables import Column
from proxylens.tables.spellings import listed

_OF_PEOPLE = (
    *("decision", "favorable", "unfavorable", "counts", "weights", "probabilities"),
    *("score", "threshold", "cutoff", "label", "label_favorable"),
)


@dataclass(frozen=True, kw_only=True)
class ImpactOptions(DecisionOptions, PopulationOptions, StreamOptions):
    """What to compare beside the rates.

    Args:
        intersections: Also compare the combinations of the attributes.
        counts: A column that says how many people each row stands for.
        applicants: With `selected`, for a table of counts: the column of how many applied.
        selected: The column of how many of them were selected. It takes the place of a decision.
        score: A column of scores or prices.
        threshold: With no decision, select scores from this one on; or a list, for tiers. The
            default is past the median.
        cutoff: Another name for `threshold`.
        controls: Columns of legitimate factors to adjust the gaps for.
        numeric_controls: Those of them that enter as a straight line, however few their values.
        categorical_controls: Those that enter as categories, although they are many numbers.
        label: The column of true outcomes, for error rates.
        label_favorable: The label that deserves the favorable decision, if it is spelt otherwise.
        nyc: Add New York City's bias-audit tables. `protected` must be sex and race/ethnicity.
        policy: A policy file, whose [review] table gives the options that are not given here.
    """

    intersections: bool = False
    counts: str | None = None
    applicants: str | None = None
    selected: str | None = None
    score: str | None = None
    threshold: float | Sequence[float] | None = None
    cutoff: float | Sequence[float] | None = None
    controls: Sequence[str] | None = None
    numeric_controls: Sequence[str] | None = None
    categorical_controls: Sequence[str] | None = None
    label: str | None = None
    label_favorable: object = None
    nyc: bool = False
    policy: PathLike | None = None

    @property
    def totals(self) -> Totals | None:
        return Totals(self.applicants, self.selected) if self.applicants and self.selected else None

    def columns(self, request: Request) -> list[Column]:
        """Those to read, but for the protected attributes'."""
        numbers = [Column(name, "count") for name in (self.applicants, self.selected) if name]
        numbers += [Column(name, "number") for name in (self.score, self.counts) if name]
        others = [
            Column(name) for name in (request.decision, self.label, *request.controls) if name
        ]
        return [*numbers, *self.population_columns(), *others]


def requested(arguments: dict[str, Any]) -> tuple[ImpactOptions, Request]:
    """From all of `impact`'s arguments but the data."""
    positional = ("decision", "favorable", "protected")
    merged = reviewed(arguments, [*positional, *(field.name for field in fields(ImpactOptions))])
    decision, favorable, protected = (merged.pop(name, None) for name in positional)
    if decision is not None and arguments.get("threshold") is None:
        # A policy's threshold is then that of the model, whose decisions these are.
        merged.pop("threshold", None)
    if merged.keys() & {"applicants", "selected"}:
        merged = _for_totals(arguments, merged)
        decision, favorable = merged["selected"], SELECTED
    given = ImpactOptions(**merged)
    request = Request(
        names=[] if protected is None and given.probabilities else attribute_names(protected),
        crossed=given.intersections or given.nyc,
        shares=given.probability_columns,
        weighting={key: name for key in ("weights", "counts") if (name := getattr(given, key))},
        decision=decision,
        favorable=favorable,
        score=given.score,
        thresholds=thresholds_in(given.threshold if given.cutoff is None else given.cutoff),
        by=given.segment_columns,
        controls=column_names("controls", given.controls),
        numeric=_numeric_controls(given),
        label=given.label,
        label_favorable=given.label_favorable,
        unfavorable=given.unfavorable,
        unknown=given.unknown,
    )
    _check(request, given)
    return given, request


def _numeric_controls(given: ImpactOptions) -> dict[str, bool]:
    """As `Request.numeric`."""
    numeric: dict[str, bool] = {}
    for option in ("numeric_controls", "categorical_controls"):
        for name in column_names(option, getattr(given, option)):
            if name in numeric or name not in column_names("controls", given.controls):
                raise InputError(
                    f"{option} names {quote(name)}. It must be among the controls too, and in only "
                    "one of numeric_controls and categorical_controls."
                )
            numeric[name] = option == "numeric_controls"
    return numeric


def _for_totals(arguments: dict[str, Any], merged: dict[str, Any]) -> dict[str, Any]:
    """The options for a table of counts. What a policy says of single people does not apply."""
    if len({merged.get("applicants"), merged.get("selected")} - {None}) < 2:
        raise InputError("A table of counts needs two columns: give both applicants and selected.")
    if given := [name for name in _OF_PEOPLE if arguments.get(name) is not None]:
        raise InputError(
            f"applicants and selected say all that a table of counts holds. Leave out {listing(given)}."
        )
    kept = {name: value for name, value in merged.items() if name not in _OF_PEOPLE}
    return kept | {"counts": merged["applicants"]}


def _check(request: Request, given: ImpactOptions) -> None:
    """Refuse options that do not go together."""
    decision, attributes = request.decision, len(request.names)
    if decision is None and request.score is None:
        raise InputError(
            "Name the column of decisions (decision) or of scores (score). For a table of "
            "counts, name applicants and selected."
        )
    if request.thresholds and decision is not None:
        raise InputError(
            "A threshold, or cutoff, turns a score into decisions. Give it with score and no decision."
        )
    if decision is None and listed(request.unfavorable):
        raise InputError("unfavorable names values of a decision. Give it with decision.")
    if given.nyc and (attributes != 2 or len(request.thresholds) > 1):
        raise InputError(
            "New York City's tables need two protected attributes, sex and race/ethnicity, and at "
            "most one threshold."
        )
    if given.intersections and not 2 <= attributes <= 4:
        raise InputError(
            "intersections needs two to four protected attributes whose groups are known."
        )
    for name in {decision, request.score, *request.names, *request.shares} & set(request.controls):
        raise InputError(f"{quote(name)} is what is compared, so it cannot be a control too.")
