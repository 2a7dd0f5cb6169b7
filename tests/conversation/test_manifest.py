import json
import re
import subprocess
import sys
from urllib.parse import parse_qs, urlsplit

import jsonschema
import pytest
import yaml
from click.testing import CliRunner
from slack_sdk import WebClient

from tests.support.outside import ROOT, shared_data
from towline.cli.main import main

MANIFEST = yaml.safe_load((ROOT / "manifest.yml").read_text())
SOURCE = "\n".join(path.read_text() for path in (ROOT / "bot").rglob("*.py"))

HISTORY = {"channels:history", "groups:history"}
SCOPES_OF = {
    "agents_sessions_setStatus": {"chat:write"},
    "apps_connections_open": set(),
    "auth_test": set(),
    "chat_delete": {"chat:write"},
    "chat_postEphemeral": {"chat:write"},
    "chat_postMessage": {"chat:write", "chat:write.customize"},
    "chat_update": {"chat:write"},
    "conversations_history": HISTORY,
    "conversations_list": {"channels:read", "groups:read"},
    "conversations_open": {"im:write"},
    "conversations_replies": HISTORY,
    "files_completeUploadExternal": {"files:write"},
    "files_getUploadURLExternal": {"files:write"},
    "files_info": {"files:read"},
    "files_delete": {"files:write"},
    "conversations_info": {"channels:read", "groups:read"},
    "blocks_validate": set(),
    "files_upload_v2": {"files:write"},
    "reactions_add": {"reactions:write"},
    "reactions_remove": {"reactions:write"},
    "users_conversations": {"channels:read", "groups:read"},
    "users_list": {"users:read"},
    "users_info": {"users:read"},
    "views_open": set(),
    "views_publish": set(),
    "views_update": set(),
    "app_home_opened": set(),
    "app_mention": {"app_mentions:read"},
    "app_uninstalled": set(),
    "tokens_revoked": set(),
    "channel_id_changed": {"channels:read", "groups:read"},
    "channel_left": {"channels:read"},
    "channel_shared": {"channels:read", "groups:read"},
    "group_left": {"groups:read"},
    "user_change": {"users:read"},
    "member_joined_channel": {"channels:read", "groups:read"},
    "message.channels": {"channels:history"},
    "message.groups": {"groups:history"},
    "/towline": {"commands"},
}


def found(pattern):
    return set(re.findall(pattern, SOURCE))


def test_the_manifest_asks_for_exactly_what_the_code_uses():
    named = found(r"client\.(\w+_\w+)") | {name.replace(".", "_") for name in found(r'"(\w+\.\w+)"')}
    methods = {name for name in named - {"api_call"} if hasattr(WebClient, name)}
    events = found(r'app\.event\("(\w+)"') | found(r'event\.get\("type"\) == "(\w+)"')
    events = events - {"message"} | ({"message.channels", "message.groups"} if "message" in events else set())
    # Only those who declare their app as an agent add this one.
    events.remove("agent_session_stopped")
    commands = {"/towline"} if found(r"app\.command\(") else set()
    features = MANIFEST["features"]
    assert set(MANIFEST["settings"]["event_subscriptions"]["bot_events"]) == events
    assert {command["command"] for command in features["slash_commands"]} == commands
    assert {shortcut["callback_id"] for shortcut in features["shortcuts"]} == found(
        r'app\.(?:message_)?shortcut\("(\w+)"'
    )
    assert MANIFEST["settings"]["interactivity"]["is_enabled"] == bool(found(r"app\.action\("))
    assert features["app_home"]["home_tab_enabled"] == ("views_publish" in methods)
    needed = set().union(*(SCOPES_OF[name] for name in methods | events | commands))
    assert set(MANIFEST["oauth_config"]["scopes"]["bot"]) == needed


def printed(*options):
    return CliRunner().invoke(main, ["manifest", *options], catch_exceptions=False).output


@pytest.mark.parametrize("options", [(), ("--public-url", "https://towline.example.com/")])
def test_both_variants_are_valid_by_slacks_schema(options):
    schema = json.loads(shared_data("slack/manifest-schema/manifest.schema.1.0.0.json").read_text())
    jsonschema.validate(yaml.safe_load(printed("--yaml", *options)), schema)


def test_the_link_carries_the_manifest_and_a_public_url_turns_sockets_off():
    assert yaml.safe_load(parse_qs(urlsplit(printed().strip()).query)["manifest_yaml"][0]) == MANIFEST
    by_http = printed("--yaml", "--public-url", "https://towline.example.com")
    assert by_http.count("https://towline.example.com/slack/events") == 3
    assert yaml.safe_load(by_http)["settings"]["socket_mode_enabled"] is False
    assert "https://" in printed("--public-url", "localhost:7420")


def test_a_server_without_slack_does_not_import_it():
    check = "import sys, towline.cli.server.startup; sys.exit('slack_sdk' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
