"""The work that all the searches of one run have in common."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

from proxylens.groups import Population

T = TypeVar("T")


class Shared:
    """What one search has worked out, for those of the other attributes, segments and pairs."""

    def __init__(self, populations: Sequence[Population] = ()) -> None:
        self.populations = populations
        """All that are searched on the run, with its rows at hand."""
        self._made: dict[Hashable, Any] = {}

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """What `make` gives. That must depend on nothing but the run and the key."""
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

    def forget(self) -> None:
        """Free the memory, once the searches are over. Anything made that has a `forget` is told to."""
        for made in self._made.values():
            getattr(made, "forget", lambda: None)()
        self._made.clear()
