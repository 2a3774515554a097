"""A command's flags, made from the options that `proxylens.options` declares."""

import csv
import inspect
import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import wraps
from os import PathLike
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from cyclopts import Parameter

from proxylens.errors import InputError, quote
from proxylens.options import Options, declarer, description, marked

DataFile = Annotated[Path, Parameter(help="A CSV, Parquet, xlsx, Stata or SAS file.")]
DataFiles = Annotated[
    Path,
    Parameter(
        help="A CSV, xlsx, Stata, SAS or Parquet file, a folder of Parquet files, or a quoted pattern "
        'such as "loans/*.parquet".'
    ),
]
ModelFile = Annotated[
    Path,
    Parameter(
        help="A file of scikit-learn (.skops), LightGBM, XGBoost, CatBoost, ONNX or PMML, a table of "
        "points, a rating table, or a rule. It is left as it is."
    ),
]
Command = Callable[..., int]


def offers(call: type[Options], *chosen: str) -> Callable[[Command], Command]:
    """Give a command a flag for each option of `call`, or for the `chosen` ones.

    Its `**options` are those that the user typed, as Python takes them. The rest are left to the
    policy and to their defaults.
    """

    def decorated(function: Command) -> Command:
        """The command, with the flags in the signature that cyclopts reads."""
        signature, commas = inspect.signature(function), marked("commas", call)
        flags = [
            _flag(call, option, name in commas)
            for name, option in inspect.signature(call).parameters.items()
            if name in chosen or not (chosen or name in signature.parameters)
            if name not in marked("python", call)
        ]

        @wraps(function)
        def command(*files: Path, **typed: Any) -> int:
            for name in typed.keys() & commas:
                typed[name] = split_names(typed[name])
            if "categories" in typed:
                typed["categories"] = _category_lists(typed["categories"])
            if "groups" in typed:
                typed["groups"] = _group_rules(typed["groups"])
            if typed.get("offset") == "0":
                typed["offset"] = 0
            return function(*files, **typed)

        *written, _options = signature.parameters.values()
        parameters = sorted([*flags, *written], key=lambda parameter: parameter.kind)
        vars(command)["__signature__"] = signature.replace(parameters=parameters)
        return command

    return decorated


def _flag(call: type[Options], option: inspect.Parameter, commas: bool) -> inspect.Parameter:
    """An option as the command line takes it, under the heading of the class that declares it."""
    name, default, kind = option.name, option.default, _typed_as(option.annotation)
    text = re.sub(r"`(\w+)`", lambda found: _spelt(found[1]), description(call, name))
    text = text.partition(" In Python, ")[0]
    if get_origin(kind) is list:
        text += " Separate several by commas." if commas else " Repeat it for several."
    home = declarer(call, name)
    settings = Parameter(
        help=text,
        group=str(home.__doc__).rstrip(".") if home.__name__.endswith("Options") else "Parameters",
        negative=_spelt(f"no_{name}") if default is True else (),
        show_default="{:.3g}".format if isinstance(default, float) else None,
        # Such as the -999 that stands for a missing number.
        allow_leading_hyphen=name in ("missing", "threshold", "cutoff"),
    )
    return option.replace(kind=option.KEYWORD_ONLY, annotation=Annotated[kind, settings])


def _spelt(option: str) -> str:
    return "--" + option.replace("_", "-")


def _typed_as(hint: object) -> object:
    """Of the types that Python takes for an option, the one that the command line reads."""
    hint = get_args(hint)[0] if get_origin(hint) is Annotated else hint
    members = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    origins = {get_origin(member) for member in members}
    if PathLike in origins:
        return list[Path] if Sequence in origins else Path
    if bool not in members and origins & {Iterable, Sequence, Mapping}:
        return list[float] if float in members else list[str]
    return str if members[0] is Hashable else members[0]


def split_names(typed: list[str]) -> list[str]:
    """Names from an option that was repeated, or given once with commas. A rule stays whole."""
    parts = ([word] if re.search("[(['\"]", word) else word.split(",") for word in typed)
    return [name.strip() for names in parts for name in names]


def _group_rules(typed: list[str]) -> dict[str, dict[str, str]]:
    groups: dict[str, dict[str, str]] = {}
    for word in typed:
        if word.count(":") < 2:
            raise InputError(f'--groups {quote(word)} must look like "age: older: age >= 62".')
        attribute, group, rule = map(str.strip, word.split(":", 2))
        groups.setdefault(attribute, {})[group] = rule
    return groups


def _category_lists(typed: list[str]) -> dict[str, list[str]]:
    lists = {}
    for word in filter(None, typed):
        name, equals, values = word.partition("=")
        if not equals:
            raise InputError(f'--categories {quote(word)} must look like "area=1,2,3".')
        lists[name.strip()] = [value.strip() for value in next(csv.reader([values]))]
    return lists
