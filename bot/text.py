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
_CODE = re.compile(r"(^ *```[^`\n]*\n(?:[^`]|`(?!``))*+```|(?<![`\\])`[^`\n]+`)", re.MULTILINE)
_LABELLED_MENTION = re.compile(r"<@([UW][A-Z0-9_]+)\|[^<>\n]{0,100}>")
_ESCAPED_MENTION = re.compile(r"&lt;@([UW][A-Z0-9_]+)&gt;")
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def defuse(text: str) -> str:
    """Break up, invisibly, whatever would ping a channel or a group. All other markup still works."""
    return _PING.sub("\\g<0>\N{ZERO WIDTH SPACE}", text)


def defuse_markdown(text: str) -> str:
    """The same for a markdown block, where code stays fit to copy: `@group.command()` pings nobody there."""
    pieces = _CODE.split(text)
    pieces[1::2] = (_PING.sub(_defuse_in_code, code) for code in pieces[1::2])
    pieces[::2] = map(defuse, pieces[::2])
    return "".join(pieces)


def _defuse_in_code(ping: re.Match[str]) -> str:
    return ping[0] if ping[0] == "@" else f"{ping[0]}\N{ZERO WIDTH SPACE}"


def bare_mentions(text: str) -> str:
    """Agents read `<@U1|Name>` and copy it, but in a bot's post only `<@U1>` is sure to notify."""
    return _LABELLED_MENTION.sub(r"<@\1>", text)


def escape_but_mentions(text: str) -> str:
    return _ESCAPED_MENTION.sub(r"<@\1>", escape(text))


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
