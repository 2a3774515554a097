"""Compiling kernels, and keeping them on disk."""

import pickle
import threading
from collections.abc import Callable
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, event, serialize
from numba.core.runtime import rtsys

from proxylens import progress

# numba's cache notices changes to a kernel's own file only. Kernels share helpers, so the content of
# this whole folder goes into the name under which each is cached.
_SHARED = blake2b(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))),
    digest_size=4,
).hexdigest()
_njit: Any = numba.njit
"""Its declared type lacks some of its options."""
_NOTICE = (
    "Compiling the kernels, on this first run only. To keep them between runs in CI, set "
    "NUMBA_CACHE_DIR to a folder that the CI keeps."
)


class _CheckedFiles(caching.IndexDataCacheFile):
    """Stores machine code with its hash, and with what it was compiled for.

    Damaged code could crash, or count wrongly. So could sound code for other types or another CPU,
    which is left under the wrong number when two processes compile at once.
    """

    def save(self, key: object, code: object) -> None:
        packed = serialize.dumps(((key, self._version, self._source_stamp), code))
        super().save(key, (packed, blake2b(packed).digest()))

    def load(self, key: object) -> object:
        if (stored := super().load(key)) is None:
            return None
        packed, digest = stored
        if blake2b(packed).digest() != digest:
            raise ValueError("The cached kernel does not match its hash.")
        compiled_for, code = pickle.loads(packed)
        return code if compiled_for == (key, self._version, self._source_stamp) else None


class _Cache(caching.FunctionCache):
    """A cache only saves time, so a fault in it costs a compilation and never the run."""

    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)
        # Older releases of numba go by a file's date, which each new install changes.
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, _SHARED)

    def load_overload(self, signature: object, context: object) -> object:
        try:
            # The inherited method first imports all of numba's compiler, which stored code does not
            # need, and which takes longer than a small audit. Only the allocator must be ready.
            rtsys.initialize(context)
            return self._load_overload(signature, context)
        except Exception:  # Unpickling a damaged file can raise anything.
            try:
                self.flush()
            except OSError:
                self.disable()
            return None

    def holds(self, signature: object, context: Any) -> bool:
        with suppress(Exception):
            return self._index_key(signature, context.codegen()) in self._cache_file._load_index()
        return False

    def save_overload(self, signature: object, compiled: object) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)


def kernel(function: Callable[..., object]) -> Any:
    """Compile on first use, and keep the result on disk if any folder is writable."""
    function.__qualname__ += f"_{_SHARED}"
    compiled = _njit(function, nogil=True, no_cfunc_wrapper=True)
    with suppress(RuntimeError):
        compiled._cache = _Cache(function)
    return compiled


def is_missing(compiled: Any, types: tuple[object, ...]) -> bool:
    """Whether a kernel has a folder to be kept in, and is not yet there for arguments of these types."""
    cache = getattr(compiled, "_cache", None)
    if not isinstance(cache, _Cache) or compiled.signatures:
        return False
    return not cache.holds(types, compiled.targetctx)


def allocating(function: Callable[..., object], **more: Any) -> Any:
    """A step of a kernel. Python cannot call it, which makes it quicker to compile."""
    return _njit(function, no_cpython_wrapper=True, no_cfunc_wrapper=True, **more)


def helper(function: Callable[..., object], **more: Any) -> Any:
    """A step that cannot allocate, and so pays for no reference counting."""
    return allocating(function, _nrt=False, forceinline=True, **more)


def summing(function: Callable[..., object]) -> Any:
    """A helper that may reorder and fuse its real arithmetic, as vector instructions need to."""
    return helper(function, fastmath={"reassoc", "contract"})


class _CompileNotice(event.Listener):
    def __init__(self) -> None:
        self._unsaid = threading.Lock()

    def on_start(self, started: event.Event) -> None:
        # This hears every compilation in the process. A function made by `exec` has no module.
        module = started.data["dispatcher"].py_func.__module__ or ""
        if module.startswith("proxylens.") and self._unsaid.acquire(blocking=False):
            progress.say(_NOTICE)

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _CompileNotice())
