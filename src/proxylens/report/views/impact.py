"""An impact: whose decisions differ, and whether that holds in scores, errors and like-for-like."""

from collections.abc import Iterator

from proxylens.report.parts import (
    Banner,
    Cell,
    Link,
    Paragraph,
    Part,
    Report,
    Section,
    Status,
    Table,
    Words,
    rows_of,
)
from proxylens.report.sections.causes.answers import NEXT
from proxylens.report.sections.people.answers import (
    WHO,
    favorable_meaning,
    rate_parts,
    rates_answer,
)
from proxylens.report.sections.people.ratios import Ratios
from proxylens.report.sections.people.scores import (
    by_attribute,
    is_significant,
    score_parts,
    score_sentences,
)
from proxylens.report.sections.people.segments import segment_sentences
from proxylens.report.sections.record import notes_section, subject_line
from proxylens.report.tones import VERDICTS
from proxylens.text import joined
from proxylens.words import (
    Summary,
    amount,
    count_text,
    figure,
    grouped,
    is_under,
    p_text,
    percent,
    place_text,
    range_text,
    row_name,
    some_of,
    tau_text,
    two_digits,
)

_CAUSES = Link("What causes it?", "causes")
_SCORES = Link("Do the scores differ?", "scores")
_ERRORS = {
    "false_negative_rate": "Refused, of those with a good outcome",
    "false_positive_rate": "Selected, of those with a bad outcome",
    "precision": "Good outcome, of those selected",
    "accuracy": "Decided rightly",
}
_NO_MODEL = (
    "This compares decisions only. It does not look at a model, so it cannot say why they differ."
)
_AUDIT = (
    "To find the columns behind a gap, audit the model that made these decisions: proxylens audit."
)


def impact_view(impact: Summary) -> Report:
    ratios, scores = Ratios.of(impact), score_sentences(impact)
    sentences = [*_doubts(impact), *ratios.headline(), *segment_sentences(impact)]
    sentences += [ratios.compared(row) for row in ratios.under[:1]]
    if impact["verdict"] == "none_found":
        # The screen of rates says nothing about a price, so a headline that passes must.
        sentences += [*impact["segments_not_judged"], *scores]
    steps = [] if impact["verdict"] == "none_found" else [Paragraph(_AUDIT)]
    answers: list[tuple[Link, Words]] = [(WHO, rates_answer(impact)), (_CAUSES, _causes(impact))]
    if impact["scores"]:
        answers.append(
            (
                _SCORES,
                " ".join(scores) or "No gap in the mean score is shown to be more than chance.",
            )
        )
    answers += [(NEXT, _AUDIT)] if steps else []
    sections = [
        Section.under(WHO, rate_parts(impact)),
        Section.under(_CAUSES, [Paragraph(_causes(impact)), *_adjusted(impact)]),
        Section.under(_SCORES, score_parts(impact)),
        Section("errors", "Do the mistakes differ?", list(_errors(impact))),
        Section("nyc", "New York City's bias-audit tables", list(_nyc(impact))),
        Section.under(NEXT, steps),
        notes_section(impact["notes"]),
        Section("method", "How was this checked?", [Paragraph(_method(impact))]),
    ]
    banner = Banner(*VERDICTS[impact["verdict"]], sentences)
    glance = [ratios.glance(favorable_meaning(impact))]
    return Report("Disparate impact", subject_line(impact), banner, answers, glance, sections)


def _doubts(impact: Summary) -> list[str]:
    """The reason for the verdict, where that is not a ratio under tau."""
    verdict, tau = impact["verdict"], impact["settings"]["tau"]
    rows = [
        r
        for key in ("table", "stratified", "segments")
        for r in impact[key]
        if r["status"] == verdict
    ]
    if verdict == "none_found" or any(is_under(row["ratio"], tau) for row in rows):
        return []
    if rows:
        row = min(rows, key=lambda one: one.get("ratio_regressed") or 1)
        whose = (
            f"For {row_name(row)}{place_text(row)}: "
            if row.get("ratio_regressed") is not None
            else ""
        )
        return [
            whose
            + (row.get("reason") or f"No ratio can be given within {impact['settings']['by']}.")
        ]
    if impact["rests_on_withheld"]:
        return [
            "The verdict rests on a group or segment that is too small for its figures to be shown."
        ]
    return impact["notes"][:1]


def _causes(impact: Summary) -> str:
    if not impact["adjusted"]:
        return _NO_MODEL
    rows = [
        row
        for row in impact["adjusted"]
        if is_significant(row["p_value"]) or is_significant(row["gap_p_value"])
    ]
    names = list(dict.fromkeys(row_name(row) for row in rows))
    remains = (
        f"a gap remains for {some_of(names, 4)}"
        if names
        else "no gap is shown to be more than chance"
    )
    return f"Among people with the same {joined(impact['settings']['controls'])}, {remains}."


def _adjusted(impact: Summary) -> Iterator[Part]:
    rows, settings = impact["adjusted"], impact["settings"]
    measures = (
        (
            "marginal_effect",
            "Gap in the rate, in percentage points",
            "p_value",
            lambda x: figure(x and 100 * x, 1),
        ),
        (
            "odds_ratio",
            "Odds of being selected, as a multiple of the reference's",
            "p_value",
            two_digits,
        ),
        ("gap", f"Gap in {settings.get('score')}", "gap_p_value", amount),
    )
    for key, title, test, text in measures:
        lines: list[list[Cell]] = [
            [
                row_name(row) + place_text(row),
                text(row[key]),
                Status("Gap remains", "caution")
                if is_significant(row[test])
                else Status("Could be chance"),
                text(row[f"raw_{key}"]),
                row_name(row, "reference"),
                range_text(row[f"{key}_low"], row[f"{key}_high"], text),
                p_text(row[test]),
            ]
            for row in rows
            if row[key] is not None
        ]
        if lines:
            header = ["Group", "Adjusted", "Result", "Not adjusted", "Against", "95% range", "p"]
            yield Table(header, rows_of(lines), title=title)
    if rows:
        yield Paragraph(
            f"Adjusted for {joined(settings['controls'])}: such a figure compares people who are alike in "
            "these. If one of them is itself a proxy, it hides a gap, so the verdict rests "
            "on the plain rates.",
            quiet=True,
        )


def _errors(impact: Summary) -> Iterator[Part]:
    if impact["errors"]:
        yield Table(
            ["Group", *_ERRORS.values()],
            by_attribute(impact["errors"], lambda row: [percent(row[key]) for key in _ERRORS]),
            note="A good or bad outcome is what really happened, by the column "
            f"{impact['settings']['label']}. These rates are not judged against any limit.",
        )


def _nyc(impact: Summary) -> Iterator[Part]:
    tau = impact["settings"]["tau"]
    for title, rows in grouped(impact["nyc"], lambda row: row["table"] + place_text(row)).items():
        yield Table(
            ["Category", "Impact ratio", "Note", "Rate", "Applicants", "Selected"],
            rows_of(
                [
                    str(row["category"]),
                    figure(row["impact_ratio"]),
                    Status(f"Under {tau:g}", "caution")
                    if is_under(row["impact_ratio"], tau)
                    else row["note"],
                    percent(row["rate"]),
                    count_text(row["applicants"]),
                    count_text(row["selected"]),
                ]
                for row in rows
            ),
            title=title,
        )


def _method(impact: Summary) -> str:
    settings = impact["settings"]
    reference = (
        "The reference group was named."
        if settings.get("reference_named")
        else "The reference is the group with the highest rate, among those of at least 30 people. Ranges "
        "and p-values allow for its being the highest of several."
    )
    weighted = " The numbers of people are weighted too." if settings.get("weights") else ""
    return (
        f"A group fails when its ratio is under {tau_text(settings['tau'])} and the gap is unlikely to be "
        f"chance. {reference}{weighted} Four-fifths is a screen from US employment guidelines, not a "
        "finding on lawfulness."
    )
