"""Which lease a file or a command line needs."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.hooks.conftest import git, repository
from towline.core.leases.resources import normalise
from towline.sdk.hook.commands import leases_for
from towline.sdk.hook.resources import of_file, project

RULES = {"terraform apply": "deploy", "./scripts/migrate*": "database", "git push * main": "main"}


@pytest.mark.parametrize(
    "remote",
    [
        "git@example.com:acme/api.git",
        "work-alias:Acme/API",
        "ssh://git@ssh.example.com:443/acme/api.git/",
        "https://example.com/acme/api",
        "https://user:p@ss/word@example.com/acme/api.git",
        "https://example.com/acme/api.git?token=secret",
        "https://acme@example.com/acme/_git/api",
        "git@ssh.example.com:v3/acme/api",
        "https://example.com/scm/acme/api.git",
    ],
)
def test_every_spelling_of_a_remote_gives_one_name(tmp_path, remote):
    folder = repository(tmp_path / "clone", remote)
    assert of_file("new/app.py", str(folder)) == "repo:acme/api/new/app.py"


@pytest.mark.parametrize("remote", ["https://example.com/acme/api.git", None])
def test_clones_worktrees_and_links_agree(tmp_path, remote):
    main = repository(tmp_path / "api", remote)
    git(main, "commit", "--allow-empty", "-m", "First")
    git(main, "worktree", "add", main / ".worktrees" / "fix")
    git(tmp_path, "clone", "api", "copy")
    git(tmp_path, "clone", f"file://{main}", "other")
    (tmp_path / "link").symlink_to(main)
    folders = [main, main / ".worktrees/fix", *(tmp_path / name for name in ("copy", "other", "link"))]
    assert {of_file("../a.py", f"{folder}/src") for folder in folders} == {f"repo:{project(str(main))}/a.py"}


def test_unrelated_folders_do_not_collide(tmp_path):
    folders = [repository(tmp_path / parent / "api", None) for parent in "ab"] + [
        tmp_path / "a",
        tmp_path / "b",
    ]
    assert len({of_file("a.py", str(folder)) for folder in folders}) == 4


def test_origin_wins_in_a_config_edited_by_hand(tmp_path):
    folder = repository(tmp_path / "api")
    (folder / ".git/config").write_text(
        '\ufeff[remote "fork"]\r\n url = x:me/api\r\n[Remote "origin"] # ours\r\n# url = x:old/api\r\n'
        '\tpushurl = x:push/api\r\n\tURL="x:acme/api.git" ; moved\r\n'
    )
    assert project(str(folder)) == "acme/api"


@settings(max_examples=30)
@given(st.lists(st.text(st.characters(exclude_characters="\0/", codec="utf-8"), max_size=9), max_size=80))
def test_the_server_takes_every_name(parts):
    name = of_file("/".join(["/no-such-folder", *parts, "file"]), "/")
    assert normalise(name, files=True).startswith("file:")


@pytest.mark.parametrize(
    ("line", "leases"),
    [
        ("terraform apply", ["deploy"]),
        ("cd infra&&TF_LOG=1 sudo /usr/bin/terraform -chdir=prod \\\n  'apply' | tee log", ["deploy"]),
        ('bash -lc "cd infra; terraform apply"', ["deploy"]),
        ('echo "result: $(terraform apply)"', ["deploy"]),
        ("# it's time\nterraform apply", ["deploy"]),
        ("cat > notes <<'EOF'\nIt's terraform apply\nEOF\nscripts/migrate.sh", ["database"]),
        ("sh <<EOF\nterraform apply\nEOF", ["deploy"]),
        ("./scripts/migrate.sh up && git push origin main", ["database", "main"]),
        ("terraform plan; kubectl apply", []),
        ("git commit -m 'run terraform apply'", []),
        ("echo terraform apply", []),
        ("terraform plan # then terraform apply", []),
        ("git push origin feature/main", []),
        ('echo "unclosed', []),
    ],
)
def test_a_command_needs_the_leases_of_the_patterns_it_runs(line, leases):
    assert leases_for(line, RULES) == leases
