import itertools
import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from towline.core.base.errors import Invalid
from towline.core.leases import settled
from towline.core.leases.nearby import anchor_of
from towline.core.leases.resources import Comparer, normalise


def overlap(a, b, a_files=False, b_files=False):
    return Comparer().overlap(normalise(a, a_files), a_files, normalise(b, b_files), b_files)


def words(letters, longest):
    return [
        "".join(word) for size in range(1, longest + 1) for word in itertools.product(letters, repeat=size)
    ]


def covered(resource, files, paths):
    """By a regular expression, with none of the product's code."""
    parts = resource.split("/")
    if not files and not re.search(r"[*?]", resource):
        parts.append("**")
    pattern = re.compile(
        "".join(
            "([^/]+/)*" if part == "**" else part.replace("*", "[^/]*").replace("?", "[^/]") + "/"
            for part in parts
        )
    )
    return frozenset(path for path in paths if pattern.fullmatch(path + "/"))


def agree_with_brute_force(resources, paths):
    cover = {resource: covered(*resource, paths) for resource in resources}
    for (a, a_files), (b, b_files) in itertools.combinations_with_replacement(resources, 2):
        expected = not cover[a, a_files].isdisjoint(cover[b, b_files])
        assert overlap(a, b, a_files, b_files) == overlap(b, a, b_files, a_files) == expected, (a, b)
        if expected:
            short, long = sorted((anchor_of(a, a_files), anchor_of(b, b_files)), key=len)
            assert long.startswith(short), (a, b)


def test_overlap_within_a_segment_agrees_with_brute_force():
    globs = [glob for glob in words("ab?*", 5) if "**" not in glob]
    agree_with_brute_force([(glob, False) for glob in random.Random(1).sample(globs, 150)], words("ab", 8))


def test_overlap_across_segments_agrees_with_brute_force():
    shapes = [
        shape for size in range(1, 5) for shape in itertools.product(["a", "b", "*", "**"], repeat=size)
    ]
    chosen = [("/".join(shape), False) for shape in random.Random(2).sample(shapes, 140)]
    chosen += [("/".join(word), files) for word in words("ab", 3) for files in (False, True)]
    agree_with_brute_force(chosen, ["/".join(word) for word in words("ab", 8)])


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ("lib/a", "lib/a/b.py", True),
        ("lib/a", "lib/ab", False),
        ("gpu:*", "gpu:0", True),
        ("repo:**", "repo:owner/name/**/*.py", True),
        ("src/**/*.py", "src/**/*.ts", False),
        ("src/**/test_*", "src/*/*.py", True),
        ("src/**.py", "src/a/b/*.py", True),
        ("src/*.py", "src/deep/a.py", False),
        ("src/*/", "src/deep/a.py", True),
        ("app/[id]/page.tsx", "app/i/page.tsx", False),
        ("app/[id]/*.tsx", "app/[id]/page.tsx", True),
        ("src/a.py", "src/*.md", False),
        ("src/*.py", "src/*.md", False),
        ("lib", "lib/*.py", True),
        ("lib", "**/*.py", True),
        ("docs/notes.md", "**/*.py", False),
        ("docs/notes.md", "*/*/a.py", False),
        ("docs/notes.md", "**/*.md", True),
        ("etc/conf.d", "**/*.conf", True),
        ("repo:example.com", "repo:**/*.py", True),
        ("vendor/chart.js", "vendor/chart.js/a.css", True),
        ("vendor/chart.js", "*/chart.js/*.css", True),
        ("vendor/chart.js/", "**/*.css", True),
        ("vendor/chart.js/", "vendor/chart.js", True),
    ],
)
def test_examples_of_overlap(a, b, expected):
    assert overlap(a, b) == expected


def test_what_is_said_to_be_a_file_has_nothing_under_it():
    assert overlap("docs/README", "**/*.py")
    assert not overlap("docs/README", "**/*.py", a_files=True)


def test_the_index_finds_every_lease_that_overlaps(towline, monkeypatch):
    monkeypatch.setattr(settled, "FEWEST_AT_ONCE", 10)
    dice, agent = random.Random(3), towline.agent()
    plain, wild = ["a", "A", "a_", "%", "a.py", "a.md"], ["*", "**", "*.py", "a?", "a*"]

    def some(count, segments):
        names = [normalise("/".join(dice.choices(segments, k=dice.randint(1, 4)))) for _ in range(count)]
        return list({name.lower(): name for name in names}.values())

    held = [(name, False) for name in some(150, plain + wild)] + [(name, True) for name in some(50, plain)]
    for half in (held[::2], held[1::2]):
        towline.write(settled.settle)
        for files in (False, True):
            agent("leases.acquire", resources=[name for name, kind in half if kind == files], files=files)
    for asked in sorted(some(80, plain + wild)):
        found = [lease["resource"] for lease in agent("leases.list", resource=asked)["leases"]]
        assert sorted(found) == sorted(name for name, files in held if overlap(asked, name, False, files))


@pytest.mark.parametrize(
    "spelling",
    [
        "repo:o/n/./caf\u00e9",
        "repo:o//n/x/../cafe\u0301/",
        " repo:o\\n\\caf\u00e9\n",
        "repo:./x/../o/n/caf\u00e9",
    ],
)
def test_spellings_of_one_path_are_one_resource(spelling):
    assert normalise(spelling) == "repo:o/n/caf\u00e9"


@given(st.text("ac:/.\\*? e\u0301", max_size=12))
def test_a_normalised_resource_is_its_own_spelling(text):
    try:
        resource = normalise(text)
    except Invalid:
        return
    assert normalise(resource) == resource


def test_the_work_of_comparing_is_bounded():
    comparer = Comparer()
    with pytest.raises(Invalid, match="2,000,000 steps"):
        for _ in range(100):
            comparer.overlap("*" + "a" * 500 + "b*", False, "a" * 1024, False)
