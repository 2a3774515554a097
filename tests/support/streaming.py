"""Writing a table as awkward Parquet files, and comparing two audits."""

import numpy as np
import pandas as pd

KEYS = ["protected", "kind", "id", "where"]
MEASURES = ["nmi", "association", "p_value", "influence", "group_influence", "influence_error"]


def write_parts(folder, table, parts=4, **options):
    """Files of unequal size, with one that has no rows and one that has no columns either."""
    folder.mkdir(parents=True, exist_ok=True)
    ends = (np.linspace(0, 1, parts + 1) ** 1.5 * len(table)).astype(int)
    for part in range(parts):
        table[ends[part] : ends[part + 1]].to_parquet(folder / f"part-{part}.parquet", **options)
    table[:0].to_parquet(folder / "part-1-empty.parquet")
    pd.DataFrame().to_parquet(folder / "a-blank.parquet")
    return folder


def paired(expected, found):
    both = expected.candidates.merge(
        found.candidates, "outer", KEYS, suffixes=("", " found"), indicator=True
    )
    assert both.loc[both["_merge"] != "both", ["expression", "expression found"]].empty
    return both


def assert_same_audit(expected, found, kinds=None):
    """The same pieces and statuses, and the same measures for these kinds or for all."""
    both = paired(expected, found)
    for name in ("expression", "status", "places"):
        assert both[name].tolist() == both[f"{name} found"].tolist()
    exact = both[both["kind"].isin(kinds or both["kind"])]
    for name in MEASURES:
        np.testing.assert_allclose(
            exact[f"{name} found"], exact[name], rtol=1e-6, atol=1e-11, err_msg=name
        )
    ours, theirs = found.summary(), expected.summary()
    for key in ("verdict", "reason", "outcomes", "attributes"):
        assert ours[key] == theirs[key]
    for key in ("expression", "marker", "helps"):
        assert sorted(map(str, found.findings[key])) == sorted(map(str, expected.findings[key]))
    assert ours["data"]["rows"] == theirs["data"]["rows"]
    assert (ours["impact"] or {}).get("table") == (theirs["impact"] or {}).get("table")
