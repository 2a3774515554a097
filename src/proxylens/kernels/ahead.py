"""Compiling the kernels of a first audit of trees on two cores.

numba compiles one function at a time in a process. So a second process takes the sweep, which is half
of the work, and leaves it in the cache. Any kernel that this misses is compiled when it is called.
"""

import gc
import os
import subprocess
import sys
from contextlib import suppress
from typing import Any

import numba
from numba import boolean, float64, int32, int64, uint16, uint32, uint64

from proxylens import progress
from proxylens.kernels.bitsets import TreeLayout, add_to_totals
from proxylens.kernels.branches import Spread, count_branch_flips, count_leaves, place_changes
from proxylens.kernels.cell_tables import answers_of, fill_table, look_up, outside_table
from proxylens.kernels.compile import is_missing
from proxylens.kernels.output_places import Sites, swap_branches
from proxylens.kernels.output_sweep import Limits, sweep_outputs
from proxylens.kernels.outputs import Outputs
from proxylens.kernels.structure import TreePlan, bins_of, downward, upward
from proxylens.kernels.sweep import SweepSums, sweep
from proxylens.threads import thread_count


def _fields(kind: type, *types: object) -> object:
    return numba.types.BaseTuple.from_types(types, kind)


_LIST, _TABLE, _TABLES = int64[::1], int64[:, ::1], int64[:, :, :, ::1]
_REALS, _REAL_TABLE, _REAL_CUBE = float64[::1], float64[:, ::1], float64[:, :, ::1]
_FLAGS, _LINKS, _CODES = boolean[::1], int32[:, ::1], uint16[:, ::1]
_LAYOUT = _fields(TreeLayout, _LIST, _LINKS, *[_LIST] * 5, int64)
_TREES = _LAYOUT, _fields(TreePlan, *[_LIST] * 5, _FLAGS, _FLAGS, *[_LIST] * 7)
_ROWS = _CODES, _LIST
_OUTPUTS = _fields(Outputs, int64, int64, float64, _REAL_TABLE, _TABLE, _REAL_TABLE)
_COUNTS = _fields(SweepSums, *[_TABLE] * 3, *[_LIST] * 3)
_SUMS = _fields(SweepSums, *[_REAL_CUBE] * 3, _REAL_TABLE, _REALS, _REALS)
_LIMITS, _SPREAD = _fields(Limits, _REAL_TABLE, _REAL_TABLE), _fields(Spread, *[_LIST] * 4)
_SITES = _fields(Sites, *[_LIST] * 3, _REAL_TABLE, _REALS)

Signatures = dict[Any, tuple[object, ...]]
"""For some kernels, the types of their arguments."""
FOR_ALL_TREES: Signatures = {
    bins_of: (_REALS, _REALS),
    add_to_totals: (_LAYOUT, _LIST, _LIST, *_ROWS, _CODES, _LIST, _LIST, _TABLE),
    upward: (_LINKS, _LIST, uint64[::1]),
    downward: (_LAYOUT, _LIST),
    count_leaves: (_LAYOUT, _LIST, _LIST, _LIST, *_ROWS, _LIST),
    answers_of: (_LAYOUT, _CODES),
    fill_table: (*_TREES, _TABLE, int64, uint64[:, :, ::1], int64, _TABLES),
    outside_table: (_TABLES, _TABLE, uint32[::1]),
    look_up: (_TABLES, _TABLE, _LIST, uint32[::1]),
}
FOR_HEAD: dict[str, Signatures] = {
    "cutoff": {
        sweep: (*_TREES, _LIST, _LIST, _FLAGS, *_ROWS, _LIST, int64, _TABLE, _COUNTS),
        count_branch_flips: (*_TREES, _LIST, _LIST, _SPREAD, *_ROWS, _LIST, _LIST, _LIST),
        place_changes: (_LAYOUT, _LIST, _LIST, _LIST, *_ROWS, _LIST),
    },
    "outputs": {
        sweep_outputs: (*_TREES, _OUTPUTS, _LIMITS, _FLAGS, *_ROWS, _REAL_CUBE, _SUMS),
        swap_branches: (_LAYOUT, _LIST, _OUTPUTS, _SITES, *_ROWS),
    },
}
"""The sweep of each comes first."""
_TASK = "Compiling the kernels"
_IN_SECOND_PROCESS = sweep, count_branch_flips, sweep_outputs


def compile_ahead(head: str) -> None:
    """For a key of `FOR_HEAD`. It does nothing if the sweep is compiled, or has nowhere to be kept."""
    wanted = FOR_HEAD[head] | FOR_ALL_TREES
    slowest, has_python = next(iter(wanted)), sys.executable and not hasattr(sys, "frozen")
    if not (thread_count() > 1 and has_python and is_missing(slowest, wanted[slowest])):
        return
    # It is to import what this process does, and nothing from the working folder beside that.
    command = sys.executable, "-P", "-m", __name__, head
    same = {
        "PYTHONPATH": os.pathsep.join(sys.path),
        "NUMBA_CACHE_DIR": vars(numba.config)["CACHE_DIR"],
    }
    quiet: Any = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
    with suppress(OSError), subprocess.Popen(command, env=os.environ | same, **quiet) as second:
        for kernel in progress.track(sorted(wanted, key=_IN_SECOND_PROCESS.__contains__), _TASK):
            if kernel in _IN_SECOND_PROCESS:
                second.wait()
            kernel.compile(wanted[kernel])


if __name__ == "__main__":
    gc.disable()
    for its_kernel in filter(_IN_SECOND_PROCESS.__contains__, FOR_HEAD[sys.argv[1]]):
        its_kernel.compile(FOR_HEAD[sys.argv[1]][its_kernel])
    os._exit(0)  # Freeing all that the compiler made would keep the first process waiting.
