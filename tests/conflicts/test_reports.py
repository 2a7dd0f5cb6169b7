"""The server's side: what it makes of the branches' reports."""

import pytest

DAY = 86_400


def edit(*lines, path="app.py", **more):
    return {"path": path, "hunks": [{"line": line} for line in lines], **more}


def report(agent, branch, *files, **more):
    return agent("conflicts.report", project="acme/api", branch=branch, files=list(files), **more)[
        "conflicts"
    ]


def read_notices(agent):
    items = agent("inbox.list")["items"]
    agent("inbox.ack", ids=[item["id"] for item in items])
    return [item["text"] for item in items]


@pytest.fixture
def ann(towline):
    return towline.agent("ann")


@pytest.fixture
def bob(towline):
    return towline.agent("bob")


def test_both_agents_are_told_once_with_the_others_identity_branch_task_and_lines(towline, ann, bob):
    task_id = ann("tasks.create", title="Add a login")["task_id"]
    ann("tasks.take", task_id=task_id)
    assert report(ann, "login", edit(3, 12)) == 0
    assert report(bob, "signup", edit(13, 40)) == 1
    [to_ann], [to_bob] = read_notices(ann), read_notices(bob)
    assert "`signup`" in to_ann and f"changes line 12, and {bob.identity} changes line 13." in to_ann
    assert "`login`" in to_bob and f"{ann.identity} (task {task_id}) changes line 12." in to_bob

    assert report(bob, "signup", edit(12, 13, 40)) == report(ann, "login", edit(3, 12, 20)) == 0
    assert read_notices(ann) == read_notices(bob) == []
    [conflict] = towline.person()("conflicts.list")["conflicts"]
    assert [(side["branch"], side["lines"]) for side in conflict["sides"]] == [
        ("login", "12"),
        ("signup", "12, 13"),
    ]


def test_sharing_a_file_is_only_listed_and_other_repositories_are_apart(ann, bob):
    report(ann, "login", edit(1))
    report(bob, "signup", edit(3))
    bob("conflicts.report", project="acme/web", branch="signup", files=[edit(1)])
    found = ann("conflicts.list", project="Acme/API")
    assert (found["total"], read_notices(ann), read_notices(bob)) == (0, [], [])
    assert found["shared"] == [{"project": "acme/api", "path": "app.py", "branches": ["login", "signup"]}]
    assert ann("conflicts.list", project="acme/web")["total_shared"] == 0


def test_a_conflict_that_ends_before_it_is_read_is_withdrawn(ann, bob):
    report(ann, "login", edit(1))
    report(bob, "signup", edit(1))
    report(bob, "signup")
    assert (ann("conflicts.list")["total"], read_notices(ann)) == (0, [])


def test_an_agent_that_takes_up_a_branch_is_told_and_one_that_only_looks_is_not(towline, ann, bob):
    report(ann, "login", edit(1, version="a"))
    report(bob, "signup", edit(1, version="b"))
    successor, onlooker = towline.agent("successor"), towline.agent("onlooker")
    report(onlooker, "login", edit(1, 9, version="c"), is_mine=False)
    report(successor, "login", edit(1, 9, version="c"))
    assert (len(read_notices(successor)), read_notices(onlooker)) == (1, [])
    assert ann("conflicts.list")["conflicts"][0]["sides"][0]["identity"] == ann.identity


def test_an_abandoned_branch_is_forgotten(towline, ann, bob):
    report(ann, "login", edit(1))
    report(bob, "signup", edit(1))
    towline.advance(6 * DAY)
    report(bob, "signup", edit(1))
    assert bob("conflicts.list")["total"] == 1
    towline.advance(2 * DAY)
    assert bob("conflicts.list")["total"] == 0
    assert report(bob, "signup", edit(1, 2)) == 0
    towline.tick()
    assert report(ann, "login", edit(1), is_mine=False) == 0


@pytest.mark.parametrize(
    ("config", "compared"),
    [
        ({}, ["gen/api.py", "src/gen/deep/b.py", "regen/a.py"]),
        ({"conflicts": {"ignore": ["gen/"]}}, ["uv.lock", "web/package-lock.json", "regen/a.py"]),
    ],
)
def test_lock_files_and_generated_files_can_be_left_out(serve, config, compared):
    agent = serve(config).agent()
    paths = ("uv.lock", "web/package-lock.json", "gen/api.py", "src/gen/deep/b.py", "regen/a.py")
    for branch in ("login", "signup"):
        report(agent, branch, *(edit(1, path=path) for path in paths))
    assert {each["path"] for each in agent("conflicts.list")["conflicts"]} == set(compared)


def test_a_report_past_the_limit_is_refused_and_one_at_the_limit_is_compared_whole(ann, bob):
    files = [edit(*range(1, 100, 10), path=f"{number}.py") for number in range(1_000)]
    report(ann, "login", *files)
    assert report(bob, "signup", *files) == 1_000

    files[0]["before_base"] = [{"version": "older", "hunks": [{"line": 1}]}]
    refusal = bob.fails("conflicts.report", project="acme/api", branch="signup", files=files)
    assert "10,000 hunks, not 10,001" in refusal["message"]
    assert bob("conflicts.list")["total"] == 1_000
