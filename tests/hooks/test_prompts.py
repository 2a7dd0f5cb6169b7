"""What a person is shown of a tool's input."""

import pytest

from towline.sdk.hook.prompts import permission


def shown(tool="Bash", **given):
    asked = permission({"tool_name": tool, "tool_input": given})
    return asked["text"], asked["whole"]


@pytest.mark.parametrize(
    "line",
    [
        "PGPASSWORD={} psql shop",
        "export DB_PASSWORD='{}'; make migrate",
        'STRIPE_API_KEY="{}" npm start',
        "docker login -u ci --password {} registry.example.com",
        "deploy --token={} && ls",
        "curl -s -u admin:{} https://example.com",
        "curl -H 'X-Api-Key: {}' https://example.com",
        "curl -H 'Authorization: Basic {}' https://example.com",
        "mysql -u root -p{} shop",
    ],
)
def test_a_password_that_a_command_names_is_hidden(line):
    assert shown(command=line.format("hunter2!")) == (line.format("[secret hidden]"), True)


@pytest.mark.parametrize(
    "line",
    [
        "TOKEN=$(cat token) deploy --token $TOKEN",
        "docker login --password-stdin",
        "docker run -u 1000:1000 app",
        "mkdir -p build && mysql -p shop",
        "echo 'A_TOKEN='; reboot; echo ''",
        "*** Begin Patch\n+TOKEN=read_token\n*** End Patch",
    ],
)
def test_the_rest_of_a_command_stays(line):
    assert shown(command=line) == (line, True)


@pytest.mark.parametrize(
    "line", ["A_TOKEN=/home/me; rm -r $A_TOKEN", f"ls # PRIVATE KEY-----\n{'/' * 20}sbin/reboot"]
)
def test_a_command_whose_hidden_part_could_be_a_path_cannot_be_allowed(line):
    assert shown(command=line)[1] is False


def test_only_a_shell_commands_description_is_left_out():
    given = {"command": "close", "description": "Sent to the customer"}
    assert shown(**given)[0] == "close"
    assert shown("mcp__desk__ticket", **given)[0] == "command: close\ndescription: Sent to the customer"
