"""Reading the launcher's command line.

argparse cannot: it would read `-machinefile` as `-m achinefile`, and look for our options among the
program's arguments.
"""

import re
import shlex
import sys
from collections import deque
from collections.abc import Mapping
from typing import Any

from mpiaiod.launch import hosts
from mpiaiod.launch import options as table
from mpiaiod.launch.options import Option, Options, Program
from mpiaiod.launch.placement import Placement
from mpiaiod.wire import Refusal

_OPTIONS = {
    name.lstrip("-"): option
    for option in (*table.OF_A_PROGRAM, *table.PASSED_ON, *table.OF_THE_LAUNCH)
    for name in option.names.split()
}
_LISTS_THAT_GROW = ("wrappers", "search")


def _sections(words: list[str]) -> list[list[str]]:
    sections: list[list[str]] = [[]]
    for word in words:
        if word == ":":
            sections.append([])
        else:
            sections[-1].append(word)
    return sections


def _read_sections(path: str) -> list[list[str]]:
    def split(line: str) -> list[str]:
        # shlex would also take a # in the middle of a word for the start of a comment.
        before_comment = re.match(r"""(?:\\.|'[^']*'|"(?:\\.|[^"])*"|[^#]|(?<=\S)#)*""", line)
        assert before_comment
        try:
            return shlex.split(before_comment[0])
        except ValueError as error:
            raise Refusal(str(error).lower()) from None

    text = re.sub(r"(?m)^[ \t]*(#|//).*", "", hosts.read_text(path, "the file"))
    lines = hosts.parse_lines(text, path, split)
    if not (sections := [section for line in lines for section in _sections(line) if section]):
        raise Refusal(f"{path} names no program")
    return sections


def _option_named(typed: str) -> Option | None:
    return _OPTIONS.get(typed.removeprefix("-").removeprefix("-")) if typed[:1] == "-" else None


def _take_option(words: deque[str]) -> tuple[str, Option, str]:
    """The next option's name as it was typed, the option, and its value."""
    word = words.popleft()
    typed, equals, value = word.partition("=")
    if not (option := _option_named(typed)):
        from mpiaiod.launch.refused_options import advice_for

        if advice := advice_for(typed):
            raise Refusal(f"{typed} is not supported: {advice}")
        if not re.fullmatch(r"-n[0-9]+|-x[A-Z_]\w*|-x\w+=.*", word, re.DOTALL):
            raise Refusal(f"{typed} is not an option")
        return word[:2], _OPTIONS[word[1]], word[2:]
    if equals and not option.value:
        raise Refusal(f"{typed} takes no value")
    if option.value and not equals:
        if not words or _option_named(words[0]):
            raise Refusal(f"{typed} needs a value: {option.value}")
        value = words.popleft()
    if option.value == table.VARIABLE_AND_VALUE and "=" not in value:
        if not words:
            raise Refusal(f"{typed} needs a value: {option.value}")
        value += f"={words.popleft()}"
    return typed, option, value


def _store(fields: Mapping[str, Any], options: Options, program: Program) -> None:
    """Repeated variables, hosts and lists add up. For the rest, the last value counts."""
    for field, value in fields.items():
        owner: Any = vars(options) if field in vars(options) else vars(program)
        if field in Placement.__annotations__:
            owner = program.placement
        if field == "hostfile" and field in owner:
            raise Refusal("a program can have only one host file")
        if field == "listed" and field in owner:
            entries = [*hosts.with_slots(owner[field]).items(), *hosts.with_slots(value).items()]
            owner[field] = hosts.slots_of(hosts.add_up(entries))
        elif field.endswith("exports"):
            owner[field] |= value
        elif field in _LISTS_THAT_GROW:
            owner[field] += value
        else:
            owner[field] = value


def _parse_options(words: deque[str], options: Options, program: Program) -> None:
    """Take the options from the front of `words`. What is left belongs to the program."""
    while words and words[0].startswith("-") and words[0] not in ("-m", "--"):
        typed, option, value = _take_option(words)
        if option.read is None:
            from mpiaiod.launch import usage

            print(usage.version() if option is _OPTIONS["version"] else usage.help_text())
            sys.exit(0)
        try:
            _store(option.read(value), options, program)
        except Refusal as refusal:
            raise Refusal(f"{typed}: {refusal}") from None


def _command_of(words: deque[str]) -> list[str]:
    command = list(words)[1:] if words and words[0] == "--" else list(words)
    if command in ([], ["-m"]):
        raise Refusal("no program to run")
    return [sys.executable, *command] if command[0] == "-m" else command


def parse(arguments: list[str]) -> Options:
    options, program = Options(), Program()
    sections = [deque(words) for words in _sections(arguments)]
    _parse_options(sections[0], options, program)
    path, options.app_file = options.app_file, None
    if path is not None:  # its first line goes on from the command line
        if sections != [deque()]:
            raise Refusal(f"the programs are in {path}, so the command line can name none")
        sections = [deque(words) for words in _read_sections(path)]
    for words in sections:
        _parse_options(words, options, program)
        if options.app_file is not None:
            raise Refusal(f"{options.app_file} must be the only source of programs")
        program.command = _command_of(words)
        options.programs.append(program)
        program = Program()
    return options
