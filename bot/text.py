"""Text into and out of Slack."""

import re
from collections.abc import Mapping

from towline.core.base.redaction import hide_tokens

_ENTITIES = {"&amp;": "&", "&lt;": "<", "&gt;": ">"}
_ENTITY = re.compile("|".join(_ENTITIES))
_CONTROL = re.compile(r"<([@#!]|[a-zA-Z][a-zA-Z0-9+.-]{0,30}:)([^<>|]*)(?:\|([^<>]*))?>")
_CROWDS = "(?:channel|here|everyone|group|subteam)"
_PING = re.compile(
    rf"(?:(?<![a-z0-9])@|(?:<|&lt;|\]\(|\]:)[ \t<]{{0,4}}!)(?={_CROWDS}(?![a-z0-9]))|<@(?=S[A-Z0-9]+[|>])",
    re.IGNORECASE,
)
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def defuse(text: str) -> str:
    """Break up, invisibly, whatever would ping a channel or a group. All other markup still works."""
    return _PING.sub("\\g<0>\N{ZERO WIDTH SPACE}", text)


def escape(text: str) -> str:
    """Plain words as mrkdwn that makes no link and no mention."""
    return defuse(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def unescape(text: str, names: Mapping[str, str] | None = None) -> str:
    """What a person typed, from what Slack sends. `names` gives the names of the users mentioned, by id."""

    def typed(control: re.Match[str]) -> str:
        sign, target, label = control.groups()
        if sign == "@":
            name = (names or {}).get(target)
            # Unlike `@name`, this is never taken for an agent's address.
            return f"<@{target}|{name}>" if name else control[0]
        if sign == "#":
            return f"#{label or target}"
        if sign == "!":
            return label or f"@{target}"
        if not label or label == sign + target:
            return sign + target
        return label if label == target.removeprefix("//") else f"{label} ({sign}{target})"

    plain = _ENTITY.sub(lambda entity: _ENTITIES[entity[0]], _CONTROL.sub(typed, text))
    return storable(plain)


def storable(text: str) -> str:
    return hide_tokens(_UNSTORABLE.sub("\N{REPLACEMENT CHARACTER}", text))
