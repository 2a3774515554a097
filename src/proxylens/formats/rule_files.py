"""Rules, as files."""

from proxylens.errors import InputError
from proxylens.formats.model_file import Files, ModelFile
from proxylens.program import Rule, parse_rule


def _is_rule(content: bytes) -> bool:
    """A bare word is a rule too, but a file that holds no more is seldom meant as one."""
    try:
        return _parsed(content).size > 1
    except InputError:
        return False


def _parsed(content: bytes) -> Rule:
    try:
        return parse_rule(content.decode("utf-8-sig"))
    except UnicodeError as error:
        raise InputError("The rule file is not UTF-8 text. Save it as UTF-8.") from error


FILES = Files(
    name="a .rule",
    suffixes=(".rule",),
    is_kind_of=_is_rule,
    load=lambda content, options: ModelFile(_parsed(content)),
    dump=lambda rule, original: f"{rule}\n".encode(),
    can_hold=lambda model, original: isinstance(model, Rule),
)
