"""What a model's inputs are called."""

import re
from collections.abc import Sequence

from proxylens.errors import InputError, listing
from proxylens.tables import fold_name


def input_names(
    fitted: list[str] | None, width: int | None, features: Sequence[str] | None
) -> list[str]:
    """The names that the model was `fitted` on, or the option `features` in their place."""
    if features is None:
        if fitted is None:
            raise InputError(
                "The model does not record the names of its inputs. Name "
                f"{f'all {width}' if width else 'them'} in order with --features (features=[...])."
            )
        return fitted
    names = [str(name) for name in features]
    if width is None and (isinstance(features, str) or not names or len(set(names)) < len(names)):
        raise InputError(f"features={features!r} must be a list that names each column once.")
    if (
        isinstance(features, str)
        or len(set(names)) != len(names)
        or len(names) != (width or len(names))
    ):
        raise InputError(
            f"features names {listing(names)}, but the model takes {width} different inputs."
        )
    if fitted is not None and names != fitted and set(names) == set(fitted):
        raise InputError(
            f"The model takes its inputs in the order {listing(fitted)}. Leave out features."
        )
    return names


def uncleaned(names: Sequence[str], header: Sequence[str]) -> list[str]:
    """The names, with the table's title for each in which an exporter made underscores of signs."""
    taken, present = set(map(fold_name, names)), set(map(fold_name, header))
    titles: dict[str, set[str]] = {}
    for title in header:
        if fold_name(title) not in taken:
            # skl2onnx keeps a plus sign, and puts an underscore before a first digit.
            for signs in (r"\W", r"[^\w+]|^(?=[0-9])"):
                titles.setdefault(fold_name(re.sub(signs, "_", title)), set()).add(title)
    found = (
        [] if fold_name(name) in present else [*titles.get(fold_name(name), ())] for name in names
    )
    return [own[0] if len(own) == 1 else name for name, own in zip(names, found, strict=True)]
