"""Generated projects live through weeks. Each later close or replay of a moment equals the copy that was made then."""

import datetime as dt
import re

import pytest

from breadcrumbs.util import clock
from tests.shifted_clock import set_to
from tests.tracking.generated import MODELS, Generated

START, RUNS = dt.datetime(2026, 3, 2, 9), 6


def sampled(*cases, **more):
    marks = [more["mark"]] if more else []
    return [
        pytest.param(*case, marks=[*marks, pytest.mark.soak if n else pytest.mark.slow]) for n, case in enumerate(cases)
    ]


def live(project, monkeypatch):
    """Gives, for each run, when it had ended, the copies of the models, and those of the sources."""
    moments, now, folder = [], START, project.folder
    for _ in range(RUNS):
        set_to(monkeypatch, now)
        folder.dbt("build") if project.chance.random() < 0.25 else folder.run()
        copy, status = project.copy(), folder.json("status", expect=None)
        assert status["stale"] == []
        differing = {name for name in project.stored if name in MODELS and copy[name] != project.afresh(name)}
        on_purpose = {name for name, way in project.ways.items() if "full_refresh" in way[0]}
        assert {one["name"] for one in status["drifted"]} == differing - on_purpose
        moments.append(
            (
                clock.now(),
                copy,
                {f"raw.{name}": project.bag(f"select * from raw.{name}") for name in ("sales", "shops")},
            )
        )
        now += dt.timedelta(hours=project.chance.choice([3, 24, 24 * 6]))
        project.sync()
    set_to(monkeypatch, now + dt.timedelta(days=30))
    folder.run()
    return moments


def look_back(project, moments):
    """Yields each moment with what a close or a replay of it said, and the schema that it made."""
    for n, (then, copy, sources) in enumerate(moments):
        is_last_of_its_day = all(later.date() > then.date() for later, *_ in moments[n + 1 :])
        cut = ["--cut", then.date(), *([] if is_last_of_its_day else ["--known-at", then.isoformat()])]
        command = ["replay", "--schema", f"close_{n}"] if n % 3 else ["close", n]
        yield copy, sources, project.folder.cli(*command, *cut, "--strict", expect=None), f"close_{n}"


@pytest.mark.parametrize(
    ("seed", "engine"),
    [
        *sampled(*((seed, "duckdb") for seed in range(8))),
        *sampled(*((seed, "postgres") for seed in range(8, 11)), mark=pytest.mark.postgres),
    ],
)
def test_with_track_from_the_start_every_moment_can_be_had_again(tmp_path, monkeypatch, request, seed, engine):
    connection = request.getfixturevalue("postgres").new_database() if engine == "postgres" else None
    project = Generated(tmp_path, seed, True, connection)
    for copy, _, said, schema in look_back(project, live(project, monkeypatch)):
        assert said.code == 0, said.err
        assert project.copy(schema) == copy


@pytest.mark.parametrize(
    ("seed", "track"), sampled(*((seed, [False, "source:*", "+past_shops"][seed % 3]) for seed in range(20, 26)))
)
def test_with_less_tracked_a_moment_is_right_or_refused_for_a_true_reason(tmp_path, monkeypatch, seed, track):
    project = Generated(tmp_path, seed, track)
    moments = live(project, monkeypatch)
    now = {**project.copy(), **{f"raw.{name}": project.bag(f"select * from raw.{name}") for name in ("sales", "shops")}}
    for copy, sources, said, schema in look_back(project, moments):
        named = re.findall(r"^  ([\w.]+): it was not tracked", said.err, re.MULTILINE)
        assert bool(named) == bool(said.code), said.err
        for name in named:
            # Nothing proves that an untracked dbt snapshot, once run again, came out the same.
            was_run_again = name == "past_shops" and re.search(r"past_shops: .* written since", said.err)
            assert (copy | sources)[name] != now[name] or name in MODELS or was_run_again
            assert name not in MODELS or now[name] != project.afresh(name)
        if not named:
            assert project.copy(schema) == copy
