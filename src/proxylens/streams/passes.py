"""Lets many measures share each pass over the rows, while each is written as if it were alone.

Every measure runs in a greenlet. One that needs a count waits, and when all are waiting, one pass
answers them together. Nothing runs at the same time as anything else, so the order is fixed.

Never ask for a count while holding a lock, which in Python 3.11 includes being in a
`cached_property`.
"""

from collections import deque
from collections.abc import Callable, Iterable
from contextvars import copy_context
from functools import partial
from typing import Any, TypeVar

from greenlet import getcurrent, greenlet

T = TypeVar("T")
R = TypeVar("R")

_MOST_WAITING = 10_000
_MOST_NUMBERS = 8_000_000
"""Bounds what one block gives in one pass."""


class Passes:
    def __init__(self, answer: Callable[[list[Any]], list[Any]]) -> None:
        """`answer` makes one pass, and gives a result for each question."""
        self._answer = answer
        self._root: greenlet | None = None
        self._ready: deque[tuple[greenlet, tuple[object, ...]]] = deque()
        self._waiting: deque[tuple[greenlet, object, int]] = deque()

    def ask(self, question: object, size: int = 0) -> Any:
        """`size` is about how many numbers the question or its result has, if they are many."""
        if self._root is None:
            return self._answer([question])[0]
        self._waiting.append((getcurrent(), question, size))
        return self._root.switch()

    def each(self, work: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """The work on each item, in a greenlet of its own. The outermost call drives the passes."""
        results: list[Any] = list(items)
        caller, outermost, left = getcurrent(), self._root is None, len(results)
        if not results:
            return results

        def run(position: int) -> None:
            nonlocal left
            results[position] = work(results[position])
            left -= 1
            if not (left or outermost):
                self._ready.appendleft((caller, ()))

        root = self._root = caller if self._root is None else self._root
        for position in reversed(range(len(results))):
            task = greenlet(partial(run, position), parent=root)
            task.gr_context = copy_context()
            self._ready.appendleft((task, ()))
        if outermost:
            self._drive()
        else:
            root.switch()
        return results

    def _drive(self) -> None:
        try:
            while self._ready or self._waiting:
                if self._ready and len(self._waiting) < _MOST_WAITING:
                    task, arguments = self._ready.popleft()
                    task.switch(*arguments)
                else:
                    self._one_pass()
        finally:
            self._root = None
            self._ready.clear()
            self._waiting.clear()

    def _one_pass(self) -> None:
        """The latest questions go first, so that measures end and free what they hold."""
        taken, numbers = [], 0
        while self._waiting and numbers < _MOST_NUMBERS:
            taken.append(self._waiting.pop())
            numbers += taken[-1][2]
        answers = self._answer([question for _, question, _ in taken])
        resumed = [(task, (answer,)) for (task, _, _), answer in zip(taken, answers, strict=True)]
        self._ready.extendleft(resumed)
