"""What was examined, when and how: enough to run it again, and to tell that the inputs were the same."""

import json
from collections.abc import Iterator

from proxylens.report.parts import Bullets, Facts, Lines, Section, Words
from proxylens.text import joined
from proxylens.words import Summary, plural

_SETTINGS = {
    "epsilon": "Least association (--epsilon)",
    "delta": "Least influence (--delta)",
    "gamma": "Least part of a gap (--gamma)",
    "tau": "Least ratio (--tau)",
    "favorable": "Favorable outcome",
    "label": "Column of true outcomes",
    "by": "Segments by",
    "holdout": "Share of rows held out",
    "max_loss": "Most predictive power to lose (--max-loss)",
    "max_auc_loss": "Most AUC to lose (--max-auc-loss)",
    "ratio": "Ratio to reach (--ratio)",
    "selected": "Counts toward a rate",
    "test": "Separate test table",
    "keep": "Columns left as they are",
    "random_state": "Seed",
}
_SAID_ELSEWHERE = ("delta_in_force", "outcome", "threshold_at_equal_volume")


def examined(summary: Summary) -> Summary:
    """The part of a result that describes its model and data."""
    return summary.get("before", summary)


def model_name(summary: Summary) -> str | None:
    """None for a result that is only of data."""
    model = examined(summary).get("model")
    return model and (model["file"] or f"{model['type']} (in memory)")


def data_name(summary: Summary) -> str:
    return examined(summary)["data"]["file"] or "a table in memory"


def subject_line(summary: Summary) -> str:
    audit = examined(summary)
    weights = audit["settings"].get("weights")
    data = f"Data: {data_name(summary)}, {plural(audit['data']['rows'], 'row')}"
    data += f", weighted by {weights}." if weights else "."
    return f"Model: {model_name(summary)}. {data}" if model_name(summary) else data


def files_of(summary: Summary) -> list[tuple[str, Words]]:
    """The names and fingerprints of what a result is about: the model, the data and any new model."""
    audit, facts = examined(summary), list[tuple[str, Words]]()
    if name := model_name(summary):
        facts.append(("Model", _fingerprinted(name, audit["model"])))
    facts.append(("Data", _fingerprinted(data_name(summary), audit["data"])))
    if written := summary.get("written"):
        what = "Table" if summary["result"] == "data_repair" else "Model"
        facts.append((f"{what} written", _fingerprinted(written["file"], written)))
    elif summary["result"] in ("repair", "alternatives"):
        facts.append(("Model written", "none" if "written" in summary else "not recorded"))
    return facts


def _fingerprinted(name: str, file: Summary) -> Words:
    return Lines((name, f"SHA-256 {file['sha256']}")) if file["sha256"] else name


def written_sentence(summary: Summary) -> str:
    """For a repair or a search for alternatives."""
    if written := summary.get("written"):
        return f"The new model was written to {written['file']}."
    if "written" in summary:
        return "No model file had been written when this report was made."
    return "This result does not record whether a model file was written."


def notes_section(notes: list[str]) -> Section:
    return Section("notes", "What else should a reader know?", [Bullets(notes)] if notes else [])


def record_section(summary: Summary) -> Section:
    versions = {"proxylens": summary["proxylens_version"]} | summary["versions"]
    software = ", ".join(f"{name} {version}" for name, version in versions.items())
    pairs: list[tuple[Words, Words]] = [
        *files_of(summary),
        ("Date of the result", summary["created"] or "not recorded"),
        *_settings(summary),
        ("Software", software),
    ]
    return Section("record", "The record", [Facts(pairs)], page_only=True)


def _settings(summary: Summary) -> Iterator[tuple[str, str]]:
    audit = examined(summary)
    settings = audit["settings"] | summary["settings"]
    if "delta" in settings:
        lowered = settings["delta_in_force"] < settings["delta"]
        settings["delta"] = f"{100 * settings['delta']:g}%" + (
            ", lowered for a rare decision" if lowered else ""
        )
    for name, value in (dict.fromkeys(_SETTINGS) | settings).items():
        if name not in _SAID_ELSEWHERE and value not in (None, [], {}):
            yield _SETTINGS.get(name, name.replace("_", " ").capitalize()), _value_text(value)
    for one in audit.get("attributes", ()):
        if one["rows_without_group"]:
            yield f"Rows with no {one['name']}", f"{one['rows_without_group']:,}"


def _value_text(value: object) -> str:
    match value:
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float():
            return f"{value:.6g}"
        case list():
            return joined([_value_text(one) for one in value])
        case dict():
            return json.dumps(value, ensure_ascii=False)
    return str(value)
