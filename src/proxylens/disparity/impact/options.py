"""The options of `impact`, checked once."""

from proxylens.arguments import Arguments
from proxylens.disparity.impact.counts import Request
from proxylens.disparity.impact.totals import SELECTED, Totals
from proxylens.errors import InputError, listing, quote
from proxylens.groups.attribute import attribute_names, population_columns
from proxylens.options import ImpactCall, column_names, thresholds_in
from proxylens.results.entries import filled_from
from proxylens.tables import Column, fold_name
from proxylens.tables.load import read_header
from proxylens.tables.spellings import listed

_OF_PEOPLE = (
    *("decision", "stages", "favorable", "unfavorable", "counts", "weights", "probabilities"),
    *("score", "score_controls", "threshold", "cutoff", "label", "label_favorable", "estimator"),
)


def totals_of(given: ImpactCall) -> Totals | None:
    return Totals(given.applicants, given.selected) if given.applicants and given.selected else None


def columns_of(given: ImpactCall, request: Request) -> list[Column]:
    """Those to read, but for the protected attributes'."""
    numbers = [Column(name, "count") for name in (given.applicants, given.selected) if name]
    lines = [name for name in request.every_control if request.numeric.get(name)]
    numbers += [Column(name, "number") for name in (request.score, given.counts, *lines) if name]
    others = filter(None, (request.decision, *request.stages, given.label, *request.every_control))
    return [*numbers, *population_columns(given), *map(Column, others)]


def absent_controls(given: ImpactCall) -> list[str]:
    """Those that the data lacks, if they may be skipped."""
    if not given.skip_unusable:
        return []
    names = [
        c for key in ("controls", "score_controls") for c in column_names(key, getattr(given, key))
    ]
    titles = set(map(fold_name, read_header(given.data, names, given.encoding)))
    return [name for name in dict.fromkeys(names) if fold_name(name) not in titles]


def settled(arguments: Arguments, merged: Arguments) -> Arguments:
    """The `arguments` that were `merged` with the policy's, less those of its that do not apply."""
    if merged.keys() & {"decision", "stages"} and arguments.get("threshold") is None:
        # A policy's threshold is then that of the model, whose decisions these are.
        merged.pop("threshold", None)
    return _for_totals(arguments, merged) if merged.keys() & {"applicants", "selected"} else merged


def requested(given: ImpactCall, absent: list[str]) -> Request:
    """What is to be counted, without the `absent` controls. Raises if the options do not go together."""
    stages = column_names("stages", given.stages)
    controls = of_score = column_names("controls", given.controls)
    if given.score_controls is not None:
        of_score = column_names("score_controls", given.score_controls)
    request = filled_from(
        given,
        Request,
        decision=stages[-1] if stages else given.decision,
        stages=stages,
        names=attribute_names(given.protected, given.groups, bool(given.probabilities)),
        crossed=given.intersections or given.nyc,
        shares=given.probability_columns,
        weighting={key: name for key in ("weights", "counts") if (name := getattr(given, key))},
        thresholds=thresholds_in(given.threshold if given.cutoff is None else given.cutoff),
        by=given.segment_columns,
        controls=[name for name in controls if name not in absent],
        score_controls=[name for name in of_score if given.score and name not in absent],
        numeric=_numeric_controls(given, [*controls, *of_score]),
    )
    _check(request, given)
    return request


def _numeric_controls(given: ImpactCall, controls: list[str]) -> dict[str, bool]:
    """As `Request.numeric`."""
    numeric: dict[str, bool] = {}
    for option in ("numeric_controls", "categorical_controls"):
        for name in column_names(option, getattr(given, option)):
            if name in numeric or name not in controls:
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
    if request.stages and (given.decision or len(request.stages) < 2):
        raise InputError("stages takes the place of decision, and names at least two columns.")
    if given.score_controls and not request.score:
        raise InputError("score_controls adjust the gap in a score. Name its column with score.")
    if given.under_two_percent not in ((None, "include", "exclude") if given.nyc else (None,)):
        raise InputError('under_two_percent goes with nyc, and is "include" or "exclude".')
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
    compared = {decision, request.score, *request.stages, *request.names, *request.shares}
    for name in compared.intersection(request.every_control):
        raise InputError(f"{quote(name)} is what is compared, so it cannot be a control too.")
