"""The options of `impact`, checked once."""

from proxylens.arguments import Arguments
from proxylens.disparity.impact.counts import Request
from proxylens.disparity.impact.totals import SELECTED, Totals
from proxylens.errors import InputError, listing, quote
from proxylens.groups.attribute import attribute_names, population_columns
from proxylens.options import (
    ImpactCall,
    column_names,
    thresholds_in,
)
from proxylens.results.entries import filled_from
from proxylens.tables import Column
from proxylens.tables.spellings import listed

_OF_PEOPLE = (
    *("decision", "favorable", "unfavorable", "counts", "weights", "probabilities"),
    *("score", "threshold", "cutoff", "label", "label_favorable", "estimator"),
)


def totals_of(given: ImpactCall) -> Totals | None:
    return Totals(given.applicants, given.selected) if given.applicants and given.selected else None


def columns_of(given: ImpactCall, request: Request) -> list[Column]:
    """Those to read, but for the protected attributes'."""
    numbers = [Column(name, "count") for name in (given.applicants, given.selected) if name]
    numbers += [Column(name, "number") for name in (given.score, given.counts) if name]
    others = [Column(name) for name in (request.decision, given.label, *request.controls) if name]
    return [*numbers, *population_columns(given), *others]


def settled(arguments: Arguments, merged: Arguments) -> Arguments:
    """The `arguments` that were `merged` with the policy's, less those of its that do not apply."""
    if "decision" in merged and arguments.get("threshold") is None:
        # A policy's threshold is then that of the model, whose decisions these are.
        merged.pop("threshold", None)
    return _for_totals(arguments, merged) if merged.keys() & {"applicants", "selected"} else merged


def requested(given: ImpactCall) -> Request:
    """What is to be counted. Raises if the options do not go together."""
    protected = given.protected
    request = filled_from(
        given,
        Request,
        names=[] if protected is None and given.probabilities else attribute_names(protected),
        crossed=given.intersections or given.nyc,
        shares=given.probability_columns,
        weighting={key: name for key in ("weights", "counts") if (name := getattr(given, key))},
        thresholds=thresholds_in(given.threshold if given.cutoff is None else given.cutoff),
        by=given.segment_columns,
        controls=column_names("controls", given.controls),
        numeric=_numeric_controls(given),
    )
    _check(request, given)
    return request


def _numeric_controls(given: ImpactCall) -> dict[str, bool]:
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


def _for_totals(arguments: Arguments, merged: Arguments) -> Arguments:
    """The options for a table of counts. What a policy says of single people does not apply."""
    if len({merged.get("applicants"), merged.get("selected")} - {None}) < 2:
        raise InputError("A table of counts needs two columns: give both applicants and selected.")
    if given := [name for name in _OF_PEOPLE if arguments.get(name) is not None]:
        raise InputError(
            f"applicants and selected say all that a table of counts holds. Leave out {listing(given)}."
        )
    kept = {name: value for name, value in merged.items() if name not in _OF_PEOPLE}
    return kept | {
        "counts": merged["applicants"],
        "decision": merged["selected"],
        "favorable": SELECTED,
    }


def _check(request: Request, given: ImpactCall) -> None:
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
