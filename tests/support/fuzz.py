"""Feeds damaged files to the readers. Run as a script, so that a crash cannot take the tests down.

    python fuzz.py DATA FIRST_SEED STOP_SEED FILE...

Prints each seed before trying it, and fails on anything but a result or an InputError.
"""

import faulthandler
import io
import random
import re
import resource
import sys
import zipfile
from contextlib import suppress
from pathlib import Path

import pandas as pd

import proxylens

ODD = [
    b"-1",
    b"0",
    b"999999",
    b"2147483648",
    b"1e999",
    b"nan",
    b"",
    b"-0.5",
    b'"x"',
    b"[]",
    b"null",
]


def mutate(content, chance):
    start = chance.randrange(len(content))
    stop = start + chance.choice([1, 4, 40])
    numbers = list(re.finditer(rb"(?<![\w.])-?\d+(\.\d+)?([eE]-?\d+)?", content))
    way = chance.choice(["cut", "drop", "repeat", "byte", "byte", *["number"] * 6 * bool(numbers)])
    if way == "number":
        found = chance.choice(numbers)
        return content[: found.start()] + chance.choice(ODD) + content[found.end() :]
    middle = {
        "drop": b"",
        "repeat": content[start:stop] * 3,
        "byte": bytes([chance.randrange(256)]) + content[start + 1 : stop],
    }
    return content[:start] if way == "cut" else content[:start] + middle[way] + content[stop:]


def mutate_member(content, chance):
    """Damage inside an archive, which its checksums would otherwise catch."""
    rewritten = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(rewritten, "w") as new:
        chosen = chance.choice([*old.namelist(), *["schema.json"] * (1 + len(old.namelist()) // 2)])
        for name in old.namelist():
            new.writestr(name, mutate(old.read(name), chance) if name == chosen else old.read(name))
    return rewritten.getvalue()


def main(path, data, seeds):
    table, content = pd.read_parquet(data), path.read_bytes()
    damaged, rule = path.with_stem("damaged"), proxylens.parse_rule("1 if area == 'n1' else 0")
    for seed in seeds:
        print(path.name, seed, flush=True)
        faulthandler.dump_traceback_later(120, exit=True)
        damaged.write_bytes(
            (mutate_member if path.suffix == ".skops" else mutate)(content, random.Random(seed))
        )
        with suppress(proxylens.InputError):
            model, policy = (rule, damaged) if path.suffix == ".toml" else (damaged, None)
            proxylens.audit(model, table, "group", policy=policy)
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < (
        3 << 30 if sys.platform == "darwin" else 3 << 20
    )


if __name__ == "__main__":
    for file in sys.argv[4:]:
        main(Path(file), sys.argv[1], range(int(sys.argv[2]), int(sys.argv[3])))
