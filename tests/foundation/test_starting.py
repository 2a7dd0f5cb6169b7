"""A server that cannot start says why in one message, and stores nothing."""

import socket

import pytest
from click.testing import CliRunner

from tests.support.postgres import free_port
from towline.cli import logs
from towline.cli.main import main
from towline.core.base.settings import Settings
from towline.core.config_file import read_config
from towline.core.leases.config import LeasesConfig

SLACK = {"SLACK_BOT_TOKEN": "xoxb-test", "SLACK_APP_TOKEN": "xapp-test"}


@pytest.fixture
def refusal(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logs, "configure", lambda **options: None)
    monkeypatch.setattr("os.umask", lambda mask: 0)

    def refusal(*arguments, **environment):
        # If a check were missing, the taken port would still end the run.
        with socket.create_server(("127.0.0.1", 0)) as taken:
            settings = {"TOWLINE_PORT": str(taken.getsockname()[1]), "SLACK_API_URL": "http://127.0.0.1:9/"}
            command = ["serve", "--data-dir", "data", *arguments]
            result = CliRunner().invoke(main, command, env=settings | environment, catch_exceptions=False)
        assert (result.exit_code, result.stderr[:7]) == (1, "Error: ")
        return result.stderr

    return refusal


@pytest.mark.parametrize(
    ("environment", "cause"),
    [
        ({"TOWLINE_PORT": "eighty"}, "TOWLINE_PORT: Input should be a valid integer"),
        ({"TOWLINE_PUBLIC_URL": "towline.example"}, "TOWLINE_PUBLIC_URL: it must be a URL"),
        ({"TOWLINE_PUBLIC_URL": "https://example.com/towline"}, "only the scheme, host and port"),
        ({"TOWLINE_OPERATORS": "U0ADMIN, @teammate"}, "TOWLINE_OPERATORS: give Slack member ids"),
        ({"TOWLINE_ADMIN_TOKEN": " "}, "TOWLINE_ADMIN_TOKEN: it must be one line"),
        ({"SLACK_BOT_TOKEN": "xoxb-hunter2"}, "SLACK_BOT_TOKEN needs SLACK_APP_TOKEN"),
        (SLACK | {"SLACK_BOT_TOKEN": '"xoxb-hunter2"'}, "SLACK_BOT_TOKEN: remove the quotation marks"),
        (SLACK | {"SLACK_API_URL": "127.0.0.1:9"}, "SLACK_API_URL: it must be a URL"),
        ({"TOWLINE_DATABASE_URL": "mysql://u:hunter2@127.0.0.1/db"}, "must begin with postgresql://"),
        ({"TOWLINE_DATABASE_URL": "postgresql://u:hunter2%@127.0.0.1:9/db"}, "not a valid PostgreSQL URL"),
        (
            {"TOWLINE_DATABASE_URL": "postgresql://u:a@hunter2@127.0.0.1:9/db"},
            "write an @ in the password as %40",
        ),
        ({"TOWLINE_DATABASE_URL": "postgresql://localhost:hunter2/a@127.0.0.1:9/db"}, "a / as %2F"),
    ],
)
def test_a_wrong_setting_is_named_and_not_repeated(refusal, tmp_path, environment, cause):
    message = refusal(**environment)
    assert cause in message and "hunter2" not in message
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"[leases", "towline.toml is not valid TOML"),
        (b"a = " + b"[" * 5_000, "towline.toml is not valid TOML"),
        ("[limits]".encode("utf-16"), "not UTF-8"),
        (b"[limit]", "unknown section [limit]. Did you mean limits"),
        (b"[limits]\nwaiter = 1", "limits.waiter: Extra inputs"),
        (b"[limits]\nwaiters = 'many'", "limits.waiters: Input should be a valid integer"),
        (b"[sources.sales]\npath = '~no-such-user/sales.csv'", "nobody's home folder"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_wrong_config_is_named(refusal, tmp_path, content, cause):
    (tmp_path / "towline.toml").write_bytes(content)
    assert cause in refusal()
    assert not (tmp_path / "data").exists()


def test_a_missing_config_a_wrong_option_and_a_port_in_use_are_named(refusal):
    assert "Cannot read absent.toml: No such file" in refusal("--config", "absent.toml")
    assert "--port: Input should be less than or equal to 65535" in refusal("--port", "70000")
    assert "Address already in use. Choose another --host or --port" in refusal()


@pytest.mark.parametrize("content", [b"", b"\n", b"\xff\xfe", b"one\ntwo"])
def test_an_admin_token_file_without_a_token_is_refused(refusal, tmp_path, content):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "admin-token").write_bytes(content)
    assert "admin-token holds no token. Delete it" in refusal()


def test_an_unusable_database_or_folder_is_named(refusal, tmp_path):
    message = refusal(TOWLINE_DATABASE_URL=f"postgresql://u:hunter2@127.0.0.1:{free_port()}/db")
    assert "Connection refused" in message and "hunter2" not in message
    (tmp_path / "data").write_text("A file")
    assert "Cannot use the data folder" in refusal()
    (tmp_path / "data").unlink()
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "towline.db").write_text("Not a database, but somebody's notes. " * 10)
    assert "not a database" in refusal()
    assert (tmp_path / "data" / "towline.db").read_text().startswith("Not a database")


def test_settings_and_a_config_as_people_save_them_mean_the_same(tmp_path):
    given = {"public_url": "HTTPS://Towline.Example:443/", "slack_api_url": "http://127.0.0.1:9/api"}
    settings = Settings(data_dir=tmp_path, admin_token="tow_secret\r\n", **given)
    assert settings.admin_token.get_secret_value() == "tow_secret"
    assert (settings.public_url, settings.slack_api_url) == (
        "https://towline.example",
        "http://127.0.0.1:9/api/",
    )
    (tmp_path / "towline.toml").write_bytes(b"\xef\xbb\xbf[leases.priority]\r\ndeployer = 10\r\n")
    assert read_config(tmp_path / "towline.toml")[LeasesConfig].leases.priority == {"deployer": 10}
