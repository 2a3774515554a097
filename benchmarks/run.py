"""Prints every benchmark as a Markdown table. Name some to run only those.

    python benchmarks/run.py [audit] [models] [large] [start] [costs] [stream] [repair]
        [alternatives] [impact] [data] [influence] [coverage] [certificates] [estimate]

Each case runs in a process of its own, so that its peak memory is its own.
"""

import sys
import warnings

from common import THREADS, alone


def quietly(case, arguments):
    with warnings.catch_warnings(action="ignore"):
        return case(*arguments)


def main():
    # Imported here, so that a case's process does not carry the other cases' libraries.
    import alternatives
    import audits
    import costs
    import disparity
    import estimates
    import shapes
    import streaming

    sections = audits.SECTIONS | shapes.SECTIONS | alternatives.SECTIONS | costs.SECTIONS
    sections |= streaming.SECTIONS | disparity.SECTIONS | estimates.SECTIONS
    print(f"{THREADS} threads")
    for name in sys.argv[1:] or sections:
        print(f"\n## {name}\n")
        for position, (case, *arguments) in enumerate(sections[name]):
            found = alone(quietly, case, arguments)
            rows = found if isinstance(found, list) else [found]
            if not position:
                print(f"| {' | '.join(rows[0])} |\n|{'---|' * len(rows[0])}")
            for row in rows:
                print(f"| {' | '.join(map(str, row.values()))} |", flush=True)


if __name__ == "__main__":
    main()
