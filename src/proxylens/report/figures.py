"""The data behind an audit's pictures: its pieces, and the model itself if it is small."""

import ast
from collections.abc import Iterator

from proxylens.report.disclosure import PLACEHOLDER
from proxylens.report.parts import Chart, Heading, Part
from proxylens.report.words import Summary, shorten

_MOST_MARKS = 400
_MOST_LEAVES = 24


def pieces_figure(before: Summary, after: Summary | None = None) -> Iterator[Part]:
    settings = before["settings"]
    robust = settings["mode"] == "robust"
    measure = "association" if robust else "nmi"
    marks = _marks(before, measure)
    links = [
        {
            "association": mark["association"],
            "influence": mark["influence"],
            "to_association": part["association"],
            "to_influence": part["influence"],
        }
        for mark in marks.values()
        for part in map(marks.get, ((mark["protected"], name) for name in mark["parts"]))
        if part
    ]
    rows = [
        *marks.values(),
        *(
            mark | {"status": "after repair"}
            for mark in (_marks(after, measure).values() if after else ())
        ),
    ]
    total = len({(row["protected"], row["id"]) for row in before["candidates"]})
    caption = (
        "Each mark is a piece of the model, sized by how much of the model it is; hover for its rule. "
        "A piece in the shaded corner passes both thresholds. Lines join a piece to its sub-pieces"
    )
    if after:
        caption += ". A cross in the corner is a piece that was accepted or not confirmed"
    if robust and any(row["gap_p_value"] is not None for row in before["findings"]):
        caption += ". A column or set that carries a gap can be a witness outside the corner"
    if total > len(marks):
        caption += f". The {len(marks)} nearest to the corner of {total:,} are shown"
    options = {
        "epsilon": settings["epsilon"],
        "delta": settings["delta_in_force"],
        "measure": measure,
        "links": links,
    }
    yield Heading("Association against influence", page_only=True)
    yield Chart(
        "pieces", caption, [{k: v for k, v in row.items() if k != "parts"} for row in rows], options
    )
    if nodes := _tree(before):
        yield Heading("The model", page_only=True)
        yield Chart("tree", "A condition that holds leads to the left. Witnesses are red", nodes)


def _marks(summary: Summary, measure: str) -> dict[tuple[str, str], Summary]:
    """Each piece once, at the places where it is most influential."""
    robust = summary["settings"]["mode"] == "robust"
    marks = [
        {
            **{
                key: row[key]
                for key in ("id", "protected", "kind", "places", "size", "status", "parts")
            },
            "rule": shorten(row["expression"], 240),
            "association": row[measure],
            "influence": max(row["influence"], row["group_influence"] if robust else 0),
        }
        for row in summary["candidates"]
    ]
    marks.sort(
        key=lambda mark: (mark["status"] == "clear", -mark["association"] * mark["influence"])
    )
    kept: dict[tuple[str, str], Summary] = {}
    for mark in marks:
        if len(kept) < _MOST_MARKS:
            kept.setdefault((mark["protected"], mark["id"]), mark)
    return kept


def _tree(summary: Summary) -> list[Summary]:
    """The nodes of a small tree or rule, laid out from its rule text, which is only parsed."""
    text = next(row["expression"] for row in summary["candidates"] if row["kind"] == "model")
    if "..." in text or " if score " in text or not 0 < text.count(" else ") < _MOST_LEAVES:
        return []
    witnesses = [
        row["expression"]
        for row in summary["witnesses"]
        if row["kind"] in ("guard", "term", "branch")
    ]
    # A name of the same length keeps every position in the text.
    parsable = PLACEHOLDER.sub(lambda found: "_" * len(found[0]), text)
    try:
        root = ast.parse(parsable, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []
    nodes: list[Summary] = []

    def place(item: ast.expr, depth: int) -> Summary:
        fork = item if isinstance(item, ast.IfExp) else None
        rule, whole = (
            ast.get_source_segment(text, part) or "" for part in (fork.test if fork else item, item)
        )
        children = [place(fork.body, depth + 1), place(fork.orelse, depth + 1)] if fork else []
        x = (
            sum(child["x"] for child in children) / 2
            if fork
            else sum(node["leaf"] for node in nodes)
        )
        marked = whole in witnesses or any(
            f" {one} " in f" {rule} " or f"({one})" in rule for one in witnesses
        )
        for child in children:
            child.update(parent_x=x, parent_depth=depth)
        nodes.append(
            {
                "rule": shorten(rule, 240),
                "x": x,
                "depth": depth,
                "leaf": not fork,
                "witness": marked,
                "parent_x": x,
                "parent_depth": depth,
            }
        )
        return nodes[-1]

    place(root, 0)
    return nodes if len(nodes) > 1 else []
