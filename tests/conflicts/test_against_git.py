"""Seeded pairs of branches, reported as the hook reports them and judged by `git merge-tree`."""

import random
import subprocess
from collections import Counter

import pytest

from tests.hooks.conftest import repository
from towline.sdk.hook.changes.unmerged import unmerged

FILES, LINES, TRUNK_COMMITS = 5, 80, 40
REPEATED_LINES = ("", "", "}", "    return result", "    else:")
"""Lines that come again and again, as in code, leave a diff a choice of where a change is."""


@pytest.fixture
def database():
    return "sqlite"


class History:
    """A trunk and branches off it, written for `git fast-import`."""

    def __init__(self, seed):
        self.dice, self.script, self.commits = random.Random(seed), [], 0

    def lines(self, count):
        dice = self.dice
        return [
            dice.choice(REPEATED_LINES) if dice.random() < 0.25 else f"    call({dice.getrandbits(40)})"
            for _ in range(count)
        ]

    def edited(self, tree):
        """Lines of one file are replaced, inserted or removed."""
        dice, path = self.dice, self.dice.choice(sorted(tree))
        start = dice.randrange(len(tree[path]) + 1)
        removed, added = dice.choice([(1, 1), (1, 1), (0, 1), (0, 4), (2, 0), (3, 5), (6, 2)])
        return tree | {path: tree[path][:start] + self.lines(added) + tree[path][start + removed :]}

    def changed(self, tree):
        dice, path, chance = self.dice, self.dice.choice(sorted(tree)), self.dice.random()
        without = {name: lines for name, lines in tree.items() if name != path}
        if chance < 0.01:
            return without
        if chance < 0.02:
            return without | {f"moved/{path}": tree[path]}
        if chance < 0.06:
            return tree | {f"new{dice.randrange(3)}.py": self.lines(10)}
        return self.edited(tree)

    def commit(self, branch, parent, tree):
        self.commits += 1
        self.script += [f"commit refs/heads/{branch}", f"mark :{self.commits}"]
        self.script += [f"committer Teammate <teammate@example.com> {1_700_000_000 + self.commits} +0000"]
        self.script += ["data 0", *([f"from :{parent}"] if parent else []), "deleteall"]
        for path, lines in tree.items():
            self.script += [f"M 644 inline {path}", "data <<END", *lines, "END"]
        return self.commits, tree

    def trunk(self):
        commits = [self.commit("main", None, {f"f{n}.py": self.lines(LINES) for n in range(FILES)})]
        for _ in range(TRUNK_COMMITS):
            parent, tree = commits[-1]
            commits.append(self.commit("main", parent, self.edited(tree)))
        return commits

    def branch(self, name, parent, tree):
        for _ in range(self.dice.randint(1, 3)):
            for _ in range(self.dice.randint(1, 4)):
                tree = self.changed(tree)
            parent, _ = self.commit(name, parent, tree)


def git(store, *arguments, **options):
    return subprocess.run(["git", "-C", store, *arguments], capture_output=True, text=True, **options)


def will_conflict(store, ours, theirs):
    merged = git(store, "merge-tree", "--write-tree", ours, theirs)
    assert merged.returncode in (0, 1), merged.stderr
    return merged.returncode == 1


def judge(agent, store, pairs, seed):
    """How many pairs there are of each kind: whether git finds a conflict, and whether Towline warned."""
    history = History(seed)
    trunk = history.trunk()
    for pair in range(pairs):
        older = history.dice.randrange(TRUNK_COMMITS - 5)
        history.branch(f"older-{pair}", *trunk[older])
        mark, tree = trunk[older + history.dice.randint(1, 5)]
        history.branch(f"newer-{pair}", mark, tree)
        history.script += [f"reset refs/heads/main-{pair}", f"from :{mark}"]
    git(store, "fast-import", input="\n".join(history.script) + "\n", check=True)
    listed = git(store, "for-each-ref", "--format=%(refname:short) %(objectname)").stdout
    tips, counts = dict(line.split() for line in listed.splitlines()), Counter()
    for pair in range(pairs):
        names, warnings = [f"older-{pair}", f"newer-{pair}"], 0
        history.dice.shuffle(names)
        for name in names:
            files = unmerged(store, None, tips[name], {tips[f"main-{pair}"]: "main"}).files
            warnings += agent("conflicts.report", project=f"pair/{pair}", branch=name, files=files)[
                "conflicts"
            ]
        counts[will_conflict(store, *names), warnings > 0] += 1
    return counts


@pytest.mark.parametrize(("pairs", "seed"), [pytest.param(500, 1, marks=pytest.mark.slow)])
@pytest.mark.timeout(900)
def test_real_conflicts_are_warned_of_and_few_warnings_are_false(towline, tmp_path, pairs, seed):
    counts = judge(towline.agent(), repository(tmp_path / "api") / ".git", pairs, seed)
    warned, missed, false = counts[True, True], counts[True, False], counts[False, True]
    print(f"{warned} of {warned + missed} conflicts were warned of.")
    print(f"{false} of {warned + false} warnings were false.")
    assert pairs / 4 < warned + missed < pairs * 3 / 4
    assert warned >= 0.95 * (warned + missed)
    assert false <= 0.10 * (warned + false)
