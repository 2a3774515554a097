"""How a public function takes its arguments: as `options.py` declares them, over its policy's."""

import inspect
import textwrap
from collections.abc import Callable
from functools import update_wrapper
from typing import ParamSpec, TypeVar, cast

from proxylens.errors import quote, suggestion
from proxylens.options import Options, description
from proxylens.policy import reviewed

P = ParamSpec("P")
R = TypeVar("R")
Call = TypeVar("Call", bound=Options)
Arguments = dict[str, object]


def takes(
    call: Callable[P, Call], settled: Callable[[Arguments, Arguments], Arguments] | None = None
) -> Callable[[Callable[[Call], R]], Callable[P, R]]:
    """Turn a function of one `call` into one that takes the call's fields as its arguments.

    An option that is None was not given. Where some of a policy's options do not apply, `settled`
    gives the arguments to use, from those that were given and the same with the policy's added.
    """
    kind, signature = cast(type[Options], call), inspect.signature(call)
    parameters = signature.parameters
    required = [name for name in parameters if parameters[name].default is signature.empty]

    def decorated(function: Callable[[Call], R]) -> Callable[P, R]:
        def public(*args: P.args, **kwargs: P.kwargs) -> R:
            for name in kwargs.keys() - parameters.keys():
                hint = suggestion(name, parameters)
                raise TypeError(f"{function.__name__}() has no option {quote(name)}.{hint}")
            given = signature.bind(*args, **kwargs).arguments
            merged = reviewed(given, parameters) | {name: given[name] for name in required}
            merged = settled(given, merged) if settled else merged
            return function(cast(Callable[..., Call], call)(**merged))

        update_wrapper(public, function, ("__module__", "__name__", "__qualname__"))
        returned = inspect.signature(function).return_annotation
        vars(public)["__signature__"] = signature.replace(return_annotation=returned)
        lines = [
            textwrap.fill(f"    {name}: {description(kind, name)}", 96, subsequent_indent=" " * 8)
            for name in parameters
        ]
        public.__doc__ = "\n".join([inspect.getdoc(function) or "", "", "Args:", *lines])
        return public

    return decorated
