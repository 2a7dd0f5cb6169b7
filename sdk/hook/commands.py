"""Finds the leases that a command line needs, here, so that the line never leaves the machine."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

MAX_NESTING = 3

_TOKEN = r"""([;&|()`\n])|#.*|((?:[^\s;&|()`'"\\]+|\\[\s\S]|'[^']*'|"(?:[^"\\]+|\\[\s\S])*+")++)"""
_HERE_DOCUMENT = (
    r"""(?s)(\b(?:cat|tee)\b[^\n|]{0,500}?<<-?\s*['"]?(\w++)['"]?[^\n|]{0,500}+\n).*?(?:^\t*+\2$|\Z)"""
)
_PRINTERS = ("echo", "printf", "grep", "rg", "man", "which")


def leases_for(line: str, rules: dict[str, str]) -> list[str]:
    """A pattern matches a command that has its words in order, whatever lies between them."""
    if not rules:
        return []
    commands = [words for words in _commands(line, MAX_NESTING) if words and words[0] not in _PRINTERS]
    return sorted({lease for pattern, lease in rules.items() if any(_matches(pattern, c) for c in commands)})


def _matches(pattern: str, words: list[str]) -> bool:
    program, *arguments = pattern.removeprefix("./").split()
    rest = iter(words)
    return any(fnmatchcase(f"/{word}", f"*/{program}") for word in rest) and all(
        any(fnmatchcase(word, argument) for word in rest) for argument in arguments
    )


def _commands(line: str, depth: int) -> Iterator[list[str]]:
    """The words of each simple command, those given to `sh -c` or in `"$(...)"` included."""
    line = re.sub(_HERE_DOCUMENT, r"\1", line.replace("\\\n", ""), flags=re.MULTILINE)
    words: list[str] = []
    for separator, word in re.findall(_TOKEN, line):
        if separator:
            yield words
            words = []
        elif word:
            is_script = words and re.fullmatch(r"-[a-z]*c|eval", words[-1])
            if depth and word[0] in "'\"" and is_script:
                yield from _commands(word[1:-1].replace('\\"', '"'), depth - 1)
            elif depth and word[0] == '"':
                for inner in re.findall(r"\$\(([^()]*)\)", word):
                    yield from _commands(inner, depth - 1)
            words.append(re.sub(r"""['"\\]""", "", word))
    yield words
