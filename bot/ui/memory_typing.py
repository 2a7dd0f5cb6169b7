"""Reads what follows `/towline decision` and `search`. A near miss must not be told to every new agent."""

import re
from difflib import get_close_matches
from typing import NamedTuple

from towline.bot.ui.mrkdwn import clip
from towline.bot.ui.parser import Parser, Unclear

_WITHDRAWING = ("withdraw", "decline", "remove", "delete", "cancel")
_VERBS = (
    *("accept", *_WITHDRAWING),
    *("approve", "reject", "revoke", "retract", "undo", "drop", "edit", "change", "update", "show", "list"),
)
"""What can be done to a decision, and what people try."""

_ID = r"(?:decisions?\s+)?#?(?P<id>[0-9]{1,15})"
_VERB = f"(?P<verb>{'|'.join(['accept', *_WITHDRAWING])})"
_STEERING = (re.compile(rf"(?i){_VERB}\s+{_ID}\.?"), re.compile(rf"(?i){_ID}\s+{_VERB}\.?"))
_WHICH = re.compile(rf"(?i){_ID}(?![0-9]*[a-z%])|(?:all|everything|last|mine|it|this|that)?$")
_ID_FIRST = re.compile(r"(?is)#[0-9].*|[0-9]+(?:\s+\S+)?")
_LOOK_UP = re.compile(r"(?i)(?:list|show|search|find)(?:\s+(?:for|in))?\s+\S+")
_SCOPE = re.compile(r"(?i)(?:for|in|project)\s+\S+/\S|for\s+project\s")
_LAST_OPTION = re.compile(r"(?i)\s(?:--|[–—])project[=\s]\s*(\S+/\S+)$")
_LINK = re.compile(r"<?https://\S+/archives/\S+")

_QUOTED = re.compile(r'["“”][^"“”]*["“”]')
_OPERATOR = re.compile(
    r"(?<!\S)(?:(?:OR|NOT|AND)(?!\S)|[-–—]+[^\W\d]\S*|(?i:from|to|in|by|on|is|has|with|before|after|during):\S+)"
)


class Steering(NamedTuple):
    accepts: bool
    decision_id: int


class NewDecision(NamedTuple):
    project: str | None
    text: str | None = None
    link: str | None = None


def read_steering(text: str) -> Steering | None:
    """What is to be done to a decision, or None if the text is not about one. A near miss is refused."""
    for form in _STEERING:
        if found := form.fullmatch(text):
            return Steering(found["verb"].lower() == "accept", int(found["id"]))
    first, *rest = text.split(maxsplit=1) or [""]
    is_a_verb = first.isalpha() and get_close_matches(first.lower()[:20], _VERBS, cutoff=0.8)
    if _ID_FIRST.fullmatch(text) or (is_a_verb and _WHICH.match("".join(rest))):
        raise Unclear(
            "Nothing was done. `/towline decisions` lists them. To withdraw, accept or decline one, give its "
            "number and nothing more. If this is a new decision, put the text in quotes."
        )
    return None


def read_new_decision(parser: Parser) -> NewDecision:
    project = _read_project(parser)
    if not parser.left or _LOOK_UP.fullmatch(parser.left):
        raise Unclear("Say what was decided. `/towline decisions` lists what has been.")
    if _LINK.fullmatch(parser.left):
        return NewDecision(project, link=parser.rest())
    if _LINK.match(parser.left):
        raise Unclear("Give the link alone to mark its message, or put the whole text in quotes.")
    if _SCOPE.match(parser.left):
        raise Unclear("Write --project NAME to decide for one repository. Or put the text in quotes.")
    if options := parser.options_left():
        raise Unclear(
            f"I could not place “--{options[0]}”, so nothing was decided. Give --project once, before the "
            "text. If it is part of the decision, put it in backticks, or put the whole text in quotes."
        )
    return NewDecision(project, text=parser.text())


def read_search(parser: Parser) -> str:
    """Other programs' operators would count as words to be found, so that `-draft` would ask for drafts."""
    text = re.sub(r"(?i)^for\s+", "", parser.rest())
    if not text:
        raise Unclear("Say what to search for.")
    if operator := _OPERATOR.search(_QUOTED.sub(" ", text)):
        raise Unclear(
            f"A search finds what has all its words, and has no “{clip(operator[0], 40)}”. "
            "To search for that itself, put it in double quotes."
        )
    return text


def _read_project(parser: Parser) -> str | None:
    """Inside a sentence, as in `always pass --project to gcloud`, the option is another program's."""
    if parser.option("project"):
        project = parser.word("which project")
        if re.match(r"(?i)(?:and|or|&)\s", parser.left) or project.endswith(","):
            raise Unclear("Name one project at a time.")
        return project
    if not parser.is_quoted and (last := _LAST_OPTION.search(parser.left)):
        parser.left = parser.left[: last.start()].rstrip()
        return last[1]
    return None
