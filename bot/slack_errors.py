"""What Slack's failures mean for a post, and what to do about each."""

_TOKEN = (
    "Slack refuses the token ({code}). Check SLACK_BOT_TOKEN and SLACK_APP_TOKEN, then restart. Posts wait."
)
_INVITE = "The bot is not in {channel}. Type /invite @Towline there. Posts wait until then."
_FORBIDDEN = "Slack does not let the bot post in {channel} ({code}). Ask a workspace admin. Posts wait."
_DOWN = "Slack is not answering. Check the network and SLACK_API_URL. Posts wait, and go out when it is back."

UNCLEAR = frozenset({"no_answer", "internal_error", "fatal_error", "service_unavailable", "request_timeout"})
"""After these, Slack may or may not have done what was asked."""
PASSING = UNCLEAR | {"unreachable", "ratelimited", "rate_limited"}
BAD_TOKEN = frozenset(
    {
        "invalid_auth",
        "not_authed",
        "token_revoked",
        "token_expired",
        "account_inactive",
        "not_allowed_token_type",
    }
)
BAD_BLOCKS = frozenset(
    {
        "invalid_blocks",
        "invalid_blocks_format",
        "msg_blocks_too_long",
        "msg_blocks_too_many",
        "msg_too_long",
        "invalid_attachments",
        "attachment_payload_limit_exceeded",
    }
)
"""Slack makes an attachment of a table, even of one in Markdown, and may refuse it under that name."""
BAD_METADATA = frozenset({"invalid_metadata_schema", "invalid_metadata_format", "metadata_too_large"})

_ADVICE = {
    **dict.fromkeys(PASSING, _DOWN),
    **dict.fromkeys(BAD_TOKEN, _TOKEN),
    **dict.fromkeys(("ratelimited", "rate_limited"), "Slack asks us to slow down. Posts wait their turn."),
    **dict.fromkeys(("not_in_channel", "channel_not_found"), _INVITE),
    **dict.fromkeys(
        (
            "restricted_action",
            "restricted_action_read_only_channel",
            "restricted_action_thread_only_channel",
            "restricted_action_non_threadable_channel",
            "app_access_restricted",
            "enterprise_is_restricted",
            "ekm_access_denied",
            "access_denied",
            "no_permission",
            "team_access_not_granted",
            "org_login_required",
            "team_added_to_org",
            "message_limit_exceeded",
            "accesslimited",
        ),
        _FORBIDDEN,
    ),
    "token_expired": "The bot token has expired. Turn off token rotation for the app, and reinstall it.",
    "is_archived": "{channel} is archived. Unarchive it; its posts wait until then.",
    "unknown_method": "What answers at SLACK_API_URL has no {method}. Check that address.",
    "missing_scope": "The app lacks a scope. Update it from `towline manifest --yaml` and reinstall it.",
}
CURABLE = frozenset(_ADVICE)
"""Failures that are not the post's own fault, so that it waits. Any other would come again for ever."""


def advice(code: str, channel: str | None = None, method: str | None = None) -> str:
    template = _ADVICE.get(code, "Slack refused {method}: {code}.")
    return template.format(code=code, channel=channel or "the channel", method=method or "a call")
