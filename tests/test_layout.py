"""Each idea has one home. docs/architecture.md says which."""

import ast
import re
from pathlib import Path

import proxylens

SOURCE = Path(proxylens.__file__).parent
MODULES = {path.relative_to(SOURCE): path.read_text() for path in SOURCE.rglob("*.py")}
LOAD_THE_REPORT = ("results/result.py", "proxies/baseline.py")
"""Inside a function: to draw a result, and to read a stored one."""


def package_of(path):
    return path.parts[0].removesuffix(".py")


def imports_of(text, walk=ast.walk):
    for node in walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "Imports are absolute."
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def documented_order():
    manual = (Path(__file__).parents[1] / "docs" / "architecture.md").read_text()
    table = manual.partition("| Package |")[2].partition("\n\n")[0]
    return [
        name for row in table.splitlines()[2:] for name in re.findall("`(.+?)`", row.split("|")[1])
    ]


def test_each_package_imports_only_those_above_it():
    order = documented_order()
    assert set(order) == set(map(package_of, MODULES)) - {"__init__", "__main__"}
    upward = [
        f"{path} imports {name}"
        for path, text in MODULES.items()
        for name in imports_of(text)
        if package_of(path) in order
        and name.startswith("proxylens.")
        and not (name.startswith("proxylens.report.") and str(path) in LOAD_THE_REPORT)
        and name.split(".")[1] in order[order.index(package_of(path)) + 1 :]
    ]
    assert upward == []


def test_only_the_command_line_imports_the_report_at_the_top_of_a_file():
    importers = {
        package_of(path)
        for path, text in MODULES.items()
        if any(
            name.startswith("proxylens.report") for name in imports_of(text, ast.iter_child_nodes)
        )
    }
    assert importers == {"report", "cli"}


def test_only_the_kernels_are_compiled():
    compiled = {
        package_of(path)
        for path, text in MODULES.items()
        if any(re.match(r"numba|proxylens\.kernels\.compile", name) for name in imports_of(text))
    }
    assert compiled == {"kernels"}


def test_only_groups_reads_the_codes_of_a_population():
    readers = {
        package_of(path)
        for path, text in MODULES.items()
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.Attribute)
        and node.attr == "_codes"
        and ast.unparse(node.value) != "self"
    }
    assert readers == {"groups"}


def test_every_template_is_written_out():
    """Reports show a template whole, so one that is computed could carry a row's value."""
    computed = [
        f"{path}:{node.lineno}"
        for path, text in MODULES.items()
        if "proxylens.text.say" in imports_of(text)
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.Call)
        and ast.unparse(node.func) == "say"
        and not (node.args and isinstance(node.args[0], ast.Constant))
    ]
    assert computed == []
