"""Hiding secrets in text. This module needs only the standard library.

The formats are those that each provider documents and that gitleaks looks for. A pattern matches only
characters that a key can hold. `could_conceal` says where a part of a command might still hide behind one.
"""

import re

HIDDEN = "[secret hidden]"

_TOKEN = re.compile(r"tow_[\w-]{43}|xox[abpers]-[0-9]+-[\w-]{20,}|xapp-[0-9]-[\w-]{20,}", re.ASCII)

# Each key is its prefix and then the pattern.
_PREFIXED_KEYS = {
    # Model providers: Anthropic, OpenAI and those who copy its form, Google, xAI, Groq and others.
    "sk-": r"(?:(?:ant|proj|svcacct|admin|or)-[\w-]{20,}|[A-Za-z0-9]{32,})",
    "AIza": r"[\w-]{35,}",
    "xai-": r"[A-Za-z0-9]{40,}",
    "gsk_": r"[A-Za-z0-9]{40,}",
    "pplx-": r"[A-Za-z0-9]{40,}",
    "hf_": r"[A-Za-z0-9]{30,}",
    # Clouds. In a signed link, AWS's key id is followed by a slash or `&`, and the link needs it.
    "AKIA": r"[A-Z0-9]{16}(?![\w&]|(?:/|%2F)[0-9]{8})",
    "ASIA": r"[A-Z0-9]{16}(?![\w&]|(?:/|%2F)[0-9]{8})",
    "ABSK": r"[A-Za-z0-9+/]{100,}=*",
    "ya29.": r"[\w.-]{30,}",
    "GOCSPX-": r"[\w-]{24,}",
    "dop_v1_": r"[a-f0-9]{64}",
    "dapi": r"[a-f0-9]{32}",
    "hvs.": r"[\w-]{40,}",
    # Code hosts and package registries.
    "gh": r"[pousr]_[A-Za-z0-9]{30,}",
    "github_pat_": r"\w{40,}",
    "glpat-": r"[\w.-]{19,}\w",
    "npm_": r"[A-Za-z0-9]{36,}",
    "pypi-": r"AgE[\w-]{50,}",
    "dckr_pat_": r"[\w-]{20,}",
    # Other services, and signed web tokens.
    "sk_": r"(?:live|test)_[A-Za-z0-9]{20,}",
    "rk_": r"(?:live|test)_[A-Za-z0-9]{20,}",
    "SG.": r"[\w-]{22}\.[\w-]{43}",
    "AGE-SECRET-KEY-1": r"[A-Z0-9]{58}",
    "eyJ": r"(?<!-eyJ)[\w-]{10,}+\.eyJ[\w-]{10,}+\.[\w-]{10,}",
}
_NOT_INSIDE_A_WORD = r"(?:(?<![A-Za-z0-9_]{0})|(?<=\\n{0}))"
_KEYS = [
    (prefix, re.compile(re.escape(prefix) + _NOT_INSIDE_A_WORD.format(re.escape(prefix)) + rest, re.ASCII))
    for prefix, rest in _PREFIXED_KEYS.items()
]

# A private key's lines may be indented, quoted, part of a diff, or joined by JSON's `\n`.
_BREAK = r"(?:[\s>-]|\\[rn]){1,80}+"
_BASE64 = r"[A-Za-z0-9+/=]"
_PRIVATE_KEY = (
    rf"PRIVATE KEY(?: BLOCK)?-----(?:{_BREAK}(?:Proc-Type|DEK-Info|Version|Comment): [\w ,.-]*+)*+"
    rf"(?:{_BREAK})?(?P<secret>{_BASE64}{{20,}}+(?:{_BREAK}{_BASE64}{{20,}}+)*+"
    rf"(?:(?:{_BREAK}{_BASE64}++){{1,2}}(?={_BREAK}(?:\+-----)?END ))?)"
)

# These are known by what stands around them. Each has some text that it cannot match without.
_IN_CONTEXT = [
    (hint, re.compile(pattern, re.ASCII))
    for hint, pattern in (
        ("PRIVATE KEY", _PRIVATE_KEY),
        ("://", r"://[^\s:/@]{0,200}+:(?![${%*<][{(A-Z_s*])(?P<secret>[^\s/?#\"'`<>]{1,300})@(?=[\w\[])"),
        ("hooks.slack.com/", r"hooks\.slack\.com/(?:services|workflows|triggers)/(?P<secret>[\w/]{24,})"),
        ("AccountKey=", rf"AccountKey=(?P<secret>{_BASE64}{{40,}})"),
        ("SharedAccessKey=", rf"SharedAccessKey=(?P<secret>{_BASE64}{{40,}})"),
        ("Bearer ", r"Authorization[\"']?: [\"']?Bearer (?P<secret>[\w.+/=-]{20,})"),
        *(
            (name, rf"{name}[\s\"':=]{{1,6}}(?P<secret>{_BASE64}{{40,}})")
            for name in (
                *("secret_access_key", "SECRET_ACCESS_KEY", "SecretAccessKey"),
                *("session_token", "SESSION_TOKEN", "SessionToken"),
            )
        ),
        ("_API_KEY", r"_API_KEY[\"']?[ :=]{1,3}[\"']?(?=[\w-]{0,31}[0-9])(?P<secret>[\w-]{32,})"),
    )
]
_BETWEEN_SHELL_OPERATORS = re.compile(r"[^;&|()]+")


def hide_tokens(text: str) -> str:
    """Blank only Towline's and Slack's tokens, for text that must otherwise stay exact, such as a name."""
    return _TOKEN.sub(HIDDEN, text) if "tow_" in text or "xox" in text or "xapp-" in text else text


def hide_secrets(text: str) -> str:
    """Blank tokens, the keys of well-known services, private keys, and passwords in URLs."""
    for hint, pattern in _IN_CONTEXT:
        if hint in text:
            text = pattern.sub(_hide_within, text)
    for prefix, pattern in _KEYS:
        if prefix in text:
            text = pattern.sub(HIDDEN, text)
    return hide_tokens(text)


def could_conceal(text: str, hidden: str) -> bool:
    """Whether hiding took from `text` what could be a path, a variable, a redirection or a further line."""
    return any(text.count(mark) != hidden.count(mark) for mark in "/$>\n")


def _hide_within(match: re.Match[str]) -> str:
    """A password may hold `;` or `|`. They stay, so that whoever approves a command sees its shape."""
    start, end = match.span("secret")
    hidden = _BETWEEN_SHELL_OPERATORS.sub(HIDDEN, match["secret"])
    return match.string[match.start() : start] + hidden + match.string[end : match.end()]
