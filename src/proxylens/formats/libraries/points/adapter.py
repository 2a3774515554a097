"""A model that is a table, in a file or a DataFrame: points that add, or relativities that multiply."""

import re
import tempfile
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import compress
from math import floor, log10
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from proxylens.errors import InputError, listing, quote
from proxylens.formats.adapter import Adapter, Fitting, UnsettledError
from proxylens.formats.libraries.points.bins import Variable, bin_text, is_missing_word, read_bins
from proxylens.formats.model_file import Estimator, Files, ModelFile
from proxylens.formats.pipeline.lineage import Need, Reads, Sample
from proxylens.options import ModelOptions
from proxylens.program import Features, Linear
from proxylens.program.heads import Quantity, TotalPoints
from proxylens.results.audit import RATING_TABLE
from proxylens.tables import Column, fold_name, is_number, load_table, numbers
from proxylens.tables.load import read_header, read_raw
from proxylens.tables.numerals import marks_shown
from proxylens.tables.values import StrayValueError
from proxylens.tables.write import edited_text, edited_workbook, table_bytes
from proxylens.text import say

_MOST_DECIMALS = 6
_NINES = [10.0**digits - 1 for digits in range(2, 10)]


class TableAdapter(Adapter):
    """A row's score is the base's, plus that of its bin of each variable."""

    body: Linear

    @classmethod
    def reader_of(cls, estimator: pd.DataFrame) -> type[Adapter]:
        return RatingAdapter if is_rating_table(estimator) else PointsAdapter

    def __init__(self, estimator: pd.DataFrame, above: float, wanted: str) -> None:
        """Read the variables from the rows. Each number must be `above` a limit, as `wanted` says."""
        super().__init__(estimator)
        table = read_points(estimator)
        names, texts, is_base = table["variable"], table["bin"].tolist(), table["is_base"]
        # MATLAB lists a bin for missing values even where it gives them no points.
        self._unscored = (table["points"].isna() & table["bin"].map(is_missing_word)).to_numpy()
        self._points = numbers(table["points"])
        usable = np.isfinite(self._points) & (self._points > above) | self._unscored
        if len(bad := np.flatnonzero(~usable | (names == ""))):
            row = listing(filter(None, [names[bad[0]], texts[bad[0]]]))
            raise InputError(f"The table's row for {row} needs a variable and {wanted}.")
        self._base_rows = np.flatnonzero(is_base)
        self.variables = [
            Variable(name, read_bins(name, [texts[i] for i in rows]), rows, self._points[rows])
            for name in names[~is_base & ~self._unscored].unique()
            for rows in [np.flatnonzero((names == name) & ~self._unscored)]
        ]
        if not self.variables:
            raise InputError(f"The {self.kind} has only a base, and no variable.")
        self.names, self.width = [variable.name for variable in self.variables], len(self.variables)
        self._varies = np.array([np.ptp(variable.points) > 0 for variable in self.variables])
        self._flat = [variable.points[0] for variable in compress(self.variables, ~self._varies)]
        """The number of each variable whose bins all have the same. It joins the base."""
        self.fitting = Fitting(binnings=dict(zip(self.names, self.variables, strict=True)))
        self.notes += [note for variable in self.variables for note in variable.notes]

    def expected(self, position: int) -> Need:
        return self.variables[position].needed if self._varies[position] else "unused"

    def decisions(self, model: Estimator, x: pd.DataFrame) -> np.ndarray:
        return self.head.decide(self.body.scores(self.features(x))[:, None])


class RatingAdapter(TableAdapter):
    """A price is the base times its relativities, so its logarithm is a sum.

    The levels of a variable that share a relativity are one indicator, whose weight is its logarithm.
    So a refit keeps them together, and leaves those at 1 as they are.
    """

    kind = RATING_TABLE

    def __init__(self, estimator: pd.DataFrame) -> None:
        super().__init__(estimator, 0, "a relativity above 0")
        distinct = [np.unique(variable.points) for variable in self.variables]
        self._variable_of = np.repeat(np.arange(self.width), list(map(len, distinct)))
        """Shape (features,)."""
        self._feature_of = [
            (self._variable_of < i).sum() + np.searchsorted(distinct[i], variable.points)
            for i, variable in enumerate(self.variables)
        ]
        """For each variable, shape (bins,)."""
        weights = np.log(np.concatenate(distinct)) * self._varies[self._variable_of]
        self.body = Linear(
            weights, float(np.log([*self._points[self._base_rows], *self._flat]).sum())
        )
        # Poisson's deviance balances each level's total, and suits counts and amounts alike.
        self.head = Quantity("log", 1.0)
        self._decimals = max(_decimals_of(np.concatenate(distinct)), 2)
        self.fitting = replace(self.fitting, slack=6 * 10.0**-self._decimals * self.width + 1e-3)

    def hashed_record(self) -> object:
        return [variable.bins for variable in self.variables], self._feature_of

    def reads(self, given: Sample | None) -> Reads:
        return [(position,) for position in self._variable_of.tolist()]

    def features(self, x: pd.DataFrame) -> Features:
        on = np.tile([features[0] for features in self._feature_of], (len(x), 1))
        for i in np.flatnonzero(self._varies):
            on[:, i] = self._feature_of[i][self.variables[i].places(x.iloc[:, i])]
        ones, starts = np.ones(on.size), np.arange(len(x) + 1) * self.width
        return Features(
            sparse.csr_array((ones, on.ravel(), starts), (len(x), len(self._variable_of)))
        )

    def write(self, copy: pd.DataFrame, body: Linear) -> None:
        """Relativities keep their number of decimals, and the base at least four digits."""
        written, decimals, base = self._points.copy(), self._decimals, self._base_rows
        factors = np.exp(body.weights - self.body.weights)
        for variable, features in zip(self.variables, self._feature_of, strict=True):
            written[variable.rows] = _rounded(
                variable.points * factors[features], decimals, decimals
            )
        moved = written[base] * np.exp(body.intercept - self.body.intercept)
        written[base] = _rounded(moved, _decimals_of(written[base]), digits=4)
        copy[titles_in(copy)["points"]] = written


class PointsAdapter(TableAdapter):
    """A variable's points are one feature, with a weight of 1.

    So a repair can make a variable count for more, less or nothing, and its bins keep their order.
    """

    kind = "table of points"

    def __init__(self, estimator: pd.DataFrame) -> None:
        super().__init__(estimator, -np.inf, "its points")
        self.body = Linear(
            self._varies * 1.0, float(self._points[self._base_rows].sum() + sum(self._flat))
        )
        self.head = TotalPoints()
        self._decimals = _decimals_of(self._points)
        slack = 10.0**-self._decimals * (self.width + 1) / 2
        self.fitting = replace(self.fitting, total=self.head, slack=slack)
        self._asks = True
        self._require_base()

    def _require_base(self) -> None:
        from_zero = not any(variable.points.min() for variable in self.variables)
        missing_last = all(variable.bins[-1].text == "Missing" for variable in self.variables)
        as_optbinning = missing_last or any(map(self._unlisted, self.variables))
        if from_zero and as_optbinning and not len(self._base_rows):
            raise InputError(
                "The lowest points of every variable are 0, as when optbinning keeps the rest apart "
                '(intercept_based). Add a row "basepoints" with the scorecard\'s intercept_, or 0.'
            )

    def _unlisted(self, variable: Variable) -> list[int]:
        """The bins for special codes that do not say which. Among ranges, any name is such a bin."""
        return [
            index
            for index, entry in enumerate(variable.bins)
            if entry.is_unlisted_special or (variable.is_number and entry.is_name)
        ]

    def take_options(self, options: ModelOptions, file: ModelFile) -> None:
        self._asks = options.missing is None
        if any(variable.is_number and self._unlisted(variable) for variable in self.variables):
            self.notes.append(
                say(
                    "The table of points was audited as it is written. optbinning rounds the ends of its "
                    "ranges, and lists no codes for the bins of special values, so no row is in those."
                )
            )

    def check_table(self, x: pd.DataFrame) -> None:
        """Ask about special codes. Read as plain numbers, they would get the points of a range."""
        titles = [title for title in self.estimator if fold_name(str(title)) == "count"]
        counts = self.estimator[titles[0]] if titles else None
        for position in self.body.used if self._asks else ():
            variable = self.variables[position]
            for index in self._unlisted(variable) if variable.is_number else ():
                entry, codes = variable.bins[index], _likely_codes(numbers(x.iloc[:, position]))
                filled = None if counts is None else bool(counts.iloc[variable.rows[index]])
                if filled or (filled is None and (codes or not entry.is_unlisted_special)):
                    seen = f", and the data has {listing(codes)}" if codes else ""
                    raise UnsettledError(
                        f"The bin {quote(entry.text)} of {quote(variable.name)} does not say which "
                        f'codes it holds{seen}. Write them in the table, as in "Special: -9, -8". '
                        'If there are none, give --missing "" (missing=[]).'
                    )

    def monotone(self) -> dict[int, int]:
        return dict.fromkeys(range(self.width), 1)

    def features(self, x: pd.DataFrame) -> Features:
        columns = [np.zeros(len(x))] * self.width
        for position in self.body.used:
            variable = self.variables[position]
            columns[position] = variable.points[variable.places(x.iloc[:, position])]
        return Features(columns)

    def write(self, copy: pd.DataFrame, body: Linear) -> None:
        """Points keep their number of decimals, and each variable keeps its level if it can."""
        points, rest, changed = self._points.copy(), body.intercept - self.body.intercept, []
        factors = np.ones(len(points))
        for variable, old, new in zip(self.variables, self.body.weights, body.weights, strict=True):
            if new != old:
                level = np.round(variable.points.mean(), self._decimals)
                points[variable.rows], factors[variable.rows] = (
                    level + new * (variable.points - level),
                    new,
                )
                rest -= level * (1 - new)
                changed.append(variable.rows)
        takers = [self._base_rows[:1]] if len(self._base_rows) else changed
        takers = takers or [variable.rows for variable in self.variables]
        shares = np.diff(np.linspace(0, rest, len(takers) + 1).round(self._decimals))
        for rows, share in zip(takers, shares, strict=True):
            points[rows] += share
        points = points.round(self._decimals)
        whole = not (self._decimals or self._unscored.any())
        copy[titles_in(copy)["points"]] = points.astype(int) if whole else points
        for title in copy:
            if fold_name(str(title)) == "coefficient":
                copy[title] = copy[title] * factors


def _decimals_of(values: np.ndarray) -> int:
    """As many as these numbers were typed with, or 12 if they were not rounded."""
    exact = (d for d in range(_MOST_DECIMALS + 1) if np.array_equal(values.round(d), values, True))
    return next(exact, 12)


def _rounded(values: np.ndarray, decimals: int, digits: int) -> list[float]:
    """Positive numbers to these decimals, or to more where they need them for so many digits."""
    return [round(v, max(decimals, digits - 1 - floor(log10(v)))) for v in values.tolist()]


def _likely_codes(values: np.ndarray) -> list[int]:
    """A few negative whole numbers under values that are not negative; or nines far above the rest."""
    distinct = np.unique(values[np.isfinite(values)])
    low = distinct[distinct < 0]
    few = len(low) <= min(5, len(distinct) // 2) and (low == low.round()).all()
    codes = low.tolist() if few else []
    if len(distinct) > 1 and -distinct[0] in _NINES and distinct[0] < 2 * distinct[1]:
        codes = codes or [distinct[0]]
    if len(distinct) > 1 and distinct[-1] in _NINES and distinct[-2] < 0.9 * distinct[-1]:
        codes.append(distinct[-1])
    return list(map(int, codes))


_TITLES = {
    "variable": "variable variable_name var var_name feature feature_name characteristic "
    "predictor predictors name",
    "bin": "bin bins binning bin_label attribute value range interval band bucket category map",
    "points": "points point score scores scorecard_points score_points partial_score",
}
"""The titles that each column goes by. The first is its usual one."""
_RATING_TITLES = {
    "variable": f"{_TITLES['variable']} rating_variable rating_factor factor",
    "bin": f"level levels factor_level {_TITLES['bin']}",
    "points": "relativity relativities multiplier factor",
}
_ANY_TITLES = {name: f"{_TITLES[name]} {_RATING_TITLES[name]}" for name in _TITLES}
_HEADER = re.compile(
    b"^"
    + b"".join(
        rb"(?=(.*[,;\t|])?\W*(%b)[\"' ]*([,;\t|\r]|$))"
        % titles.replace(" ", "|").replace("_", "[ _-]").encode()
        for titles in _ANY_TITLES.values()
    ),
    re.IGNORECASE | re.MULTILINE,
)
_BASE_POINTS = re.compile(r"(base|start)[\s_-]?(points?|score)\b", re.IGNORECASE)
_BASE_PRICE = re.compile(r"base[\s_-]?(rate|premium|price)", re.IGNORECASE)
_BASE = re.compile(rf"{_BASE_POINTS.pattern}|base|\(?intercept\)?|const(ant)?", re.IGNORECASE)


def is_rating_table(header: Iterable[str]) -> bool:
    """By its titles. "factor" alone can also be a scorecard's scale."""
    titles = {fold_name(str(title)) for title in header}
    if titles & {"relativity", "relativities", "multiplier"}:
        return "points" not in titles
    return "factor" in titles and titles.isdisjoint(_TITLES["points"].split())


def titles_in(header: Iterable[str]) -> dict[str, str]:
    """A table's own titles of the columns "variable", "bin" and "points". The usual ones win."""
    found: dict[str, str] = {}
    folded = {title: fold_name(str(title)) for title in header}
    for name, spellings in (_RATING_TITLES if is_rating_table(folded) else _TITLES).items():
        usual, *others = spellings.split()
        fits = [title for title in folded if folded[title] == usual]
        fits = fits or [title for title in folded if folded[title] in others]
        # Some call the variable a factor, and some its relativity.
        fits = [title for title in fits if folded[title] != "factor"] or fits
        if len(fits) != 1 or fits[0] in found.values():
            cause = f"Each of {listing(fits)} could be" if fits[1:] else "No column is titled as"
            raise InputError(
                "A table of points has the columns variable, bin and points, and a rating table "
                f"variable, level and relativity. {cause} {quote(usual)}: give the right one that "
                "title. The model comes first, and then the data."
            )
        found[name] = fits[0]
    return found


def read_points(table: pd.DataFrame, passed_over: Iterable[str] = ()) -> pd.DataFrame:
    """The texts "variable" and "bin", the "points" and "is_base", with rows numbered from 0.

    `passed_over` has the cells of the file that are outside the table.
    """
    titles = titles_in(table)
    given = table[list(titles.values())].set_axis(list(titles), axis=1)
    names, bins = (pd.Series(map(bin_text, given[name])) for name in ("variable", "bin"))
    base = _BASE_PRICE if is_rating_table(table) else _BASE_POINTS
    # The base may be named in either column. A level that is just "Base" is its variable's own.
    names = names.mask((names == "") & bins.map(base.fullmatch).notna(), bins)
    # A spreadsheet often names a variable only in its first row.
    names = names.mask(names == "").ffill().fillna("")
    names = names.groupby(names.map(fold_name)).transform("first")
    is_base = names.map(lambda name: bool(_BASE.fullmatch(name) or base.fullmatch(name)))
    is_base &= ~names.duplicated(keep=False)
    if is_rating_table(table) and is_base.sum() != 1:
        raise InputError(
            'A rating table needs just one row whose variable is "base", with the price that the '
            "relativities multiply. Give it 1 if they are all of the price."
        )
    apart = [*filter(_BASE.fullmatch, map(str, table)), *filter(_BASE_POINTS.match, passed_over)]
    if apart and not is_base.any():
        raise InputError(
            f"The table of points has {quote(apart[0][:40])} outside its rows. Add a row "
            '"basepoints" with the points that everyone gets, or with 0 if the bins include them.'
        )
    title = str(titles["points"])
    points = load_table(table[[titles["points"]]], [Column(title, "number")]).frame[title]
    return pd.DataFrame({"variable": names, "bin": bins, "points": points, "is_base": is_base})


def joined(model: Estimator) -> Estimator:
    """scorecardpy's scorecard, a mapping with a table for each variable, as one table."""
    parts = list(model.values()) if isinstance(model, dict) else []
    if parts and all(isinstance(part, pd.DataFrame) for part in parts):
        return pd.concat(parts, ignore_index=True)
    return model


def _load(suffix: str, content: bytes, options: ModelOptions) -> ModelFile:
    """The table under its own titles, with the file kept so that a repair can keep its form."""
    encoding = options.encoding
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / f"points{suffix}").write_bytes(content)
        try:
            header = read_header(path, list(_TITLES), encoding)
            if not set(_TITLES) <= set(map(fold_name, header)):
                header = read_header(path, " ".join(_ANY_TITLES.values()).split(), encoding)
            *texts, points = titles_in(header).values()
            columns = [*(Column(title, "category") for title in texts), Column(points, "number")]
            table = load_table(path, columns, encoding=encoding, everything=True, tidy=False)
            raw = read_raw(path, [*texts, points], encoding)
        except InputError as error:
            # The option `missing` is for the data, so it is no way out here.
            reason = (
                f"{error.problem} Mend it." if isinstance(error, StrayValueError) else str(error)
            )
            raise InputError(
                'Cannot read the model as a table of points or relativities ("the data" here is '
                f"that table). {reason.replace(str(path), 'the model file')}"
            ) from error
    # A saved index has no title.
    titles = [
        title if title in table.header else "" for title in map(table.matched.get, table.frame)
    ]
    frame = table.frame.set_axis(titles, axis=1)
    read_points(frame, (cell for row in raw.passed_over for cell in row))
    notes = [say("In the model's table: {}", note) for note in table.notes]
    return ModelFile(frame, notes, document=(content, raw), encoding=encoding)


def _dump(suffix: str, table: pd.DataFrame, original: ModelFile | None) -> bytes:
    if original and original.stored_as == suffix and (content := _edited(original, table)):
        return content
    written, title = table.copy(), titles_in(table)["bin"]
    written[title] = list(map(bin_text, table[title]))
    content = table_bytes(written, suffix)
    return content.decode().encode(original.encoding) if original and suffix == ".csv" else content


def _edited(original: ModelFile, table: pd.DataFrame) -> bytes | None:
    """The original's own file with the numbers of `table`. None if more than numbers differ."""
    old, (content, raw) = original.model, original.document
    numeric = [title for title in old if title and is_number(old[title])]
    texts, old_texts = (frame.drop(columns=numeric, errors="ignore") for frame in (table, old))
    if list(table) != list(old) or not texts.equals(old_texts):
        return None
    cells = {
        (row, raw.header.index(title)): value
        for title in numeric
        for row, value in table[title][table[title] != old[title]].dropna().items()
    }
    if raw.sheet:
        return edited_workbook(content, raw, cells)
    marks = marks_shown(text for title in numeric for text in raw.column(raw.header.index(title)))
    text = edited_text(content.decode(original.encoding), raw, cells, max(marks or "."))
    return text.encode(original.encoding)


TEXT = Files(
    name="a table of points or relativities",
    suffixes=(".csv",),
    is_kind_of=lambda content: _HEADER.search(content[:10_000].replace(b"\0", b"")),
    load=partial(_load, ".csv"),
    dump=partial(_dump, ".csv"),
)
WORKBOOK = Files(
    name=TEXT.name,
    suffixes=(".xlsx",),
    is_kind_of=lambda content: content.startswith(b"PK") and b"xl/workbook" in content,
    load=partial(_load, ".xlsx"),
    dump=partial(_dump, ".xlsx"),
    extra="excel",
)
