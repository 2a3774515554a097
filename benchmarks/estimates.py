"""Estimating groups for a million people, against reading and writing their table with pandas."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import data_file, peak_gigabytes, seconds

import proxylens

ROWS = 1_000_000
TABLES = {
    "surname": "census/surnames_2010.csv.gz",
    "place": "census/zip_over18_race_jan20.dta",
    "first_name": "census/first_names_2020.csv.gz",
}


def people(random, rows=ROWS):
    """As common as in the Census. One surname in ten is double, and one code in ten a ZIP+4."""

    def drawn(values, weights):
        return pd.Series(random.choice(values.to_numpy(), rows, p=weights / weights.sum()))

    def names(table):
        listed = pd.read_csv(data_file(TABLES[table]), keep_default_na=False)[:-1]
        return drawn(listed["name"].str.title(), listed["count"])

    areas = pd.read_stata(data_file(TABLES["place"]))
    surnames, codes = names("surname"), drawn(areas["ZCTA5"], areas["Total_Pop"])
    plus_4 = pd.Series(random.integers(1000, 10_000, rows)).astype(str)
    return pd.DataFrame(
        {
            "id": np.arange(rows),
            "surname": surnames.mask(random.random(rows) < 0.1, surnames + "-" + names("surname")),
            "first_name": names("first_name"),
            "place": codes.mask(random.random(rows) < 0.1, codes + "-" + plus_4),
            "income": random.lognormal(11, 0.5, rows).round(2),
            "approved": random.integers(0, 2, rows),
        }
    )


def estimate_case(factors):
    options = {name: name for name in factors}
    options |= {f"{name}_table": data_file(TABLES[name]) for name in factors}
    with tempfile.TemporaryDirectory() as folder:
        given, written = Path(folder, "people.csv"), Path(folder, "estimated.csv")
        people(np.random.default_rng(0)).to_csv(given, index=False)
        copying = seconds(lambda: pd.read_csv(given).to_csv(written, index=False), 2)
        estimating = seconds(lambda: proxylens.estimate_groups(given, **options).save(written), 2)
    return {
        "From": ", ".join(factors),
        "Seconds": f"{estimating:.1f}",
        "pandas reads and writes the input": f"{copying:.1f}",
        "Ratio": f"{estimating / copying:.1f}",
        "Peak GB": f"{peak_gigabytes():.2f}",
    }


SECTIONS = {"estimate": [(estimate_case, ["surname", "place"]), (estimate_case, list(TABLES))]}
