"""Random deliveries and decisions, against a model that works every state out again from the start."""

import itertools
import random

import pytest

from breadcrumbs.conformance.sandbox import LENIENT, day
from breadcrumbs.state import history
from breadcrumbs.state.ledger.journal import Journal
from tests.history.test_pins import BUILD
from tests.sampling import sample

DAYS = range(1, 5)


def state_on(cut, loaded, mode, files):
    """`loaded` and `files` hold (day, n, records, replaces). A record's value is a number, `bad` or `D`."""
    state = {}
    replaced = {(date, replaces) for date, _, _, replaces in loaded}

    def place(file):
        return next((place(other) for other in files if other[:2] == (file[0], file[3])), file[1])

    for file in sorted(loaded, key=lambda file: (file[0], place(file) if mode == "changes" else 0, file[1])):
        date, n, records, _ = file
        if date > cut:
            continue
        if mode == "snapshot":
            state = {key: value for key, value in state.items() if key in records}
        elif (date, n) in replaced:  # what it said stands only where every correction of it is broken
            later = [other[2] for other in loaded if other[0] == date and other[1] > n and place(other) == place(file)]
            records = {key: value for key, value in records.items() if all(one.get(key) == "bad" for one in later)}
        for key, value in records.items():
            if value == "D":
                state.pop(key, None)
            elif value != "bad":
                state[key] = value
    return sorted(state.items())


def random_step(box, rng, mode, files, status, days=DAYS):
    """Returns the ledger's entry for the delivery that came, or was decided on."""
    held, loaded = ([tag for tag in files if status[tag] == wanted] for wanted in ("held", "loaded"))
    if held and rng.random() < 0.4:
        tag, verb = rng.choice(held), rng.choice(["accept", "accept", "reject"])
        done = box.decide(verb, tag)
    elif loaded and rng.random() < 0.2:
        done = box.decide("withdraw", rng.choice(loaded))
    else:
        date, values = rng.choice(days), [1, 1, 1, 2, 2, None, "bad", "bad", *(["D", "D"] if mode == "changes" else [])]
        records = {key: rng.choice(values) for key in rng.sample("abcd", rng.randint(2, 4))}
        lines = [f"{k},{'' if v in (None, 'D') else v},{int(v == 'D')},{rng.random()}" for k, v in records.items()]
        same_day = [tag for tag in files if files[tag][0] == date]
        replaces = rng.choice(same_day) if mode == "changes" and same_day and rng.random() < 0.6 else None
        done = box.load(date, "\n".join(["k,v,deleted,noise", *lines]), replaces=replaces)
        files[done.tag] = date, done.n, records, replaces and files[replaces][1]
    status[done.tag] = done.status
    return done


def counts_between(old, new):
    changed = sum(old[key] != new[key] for key in old.keys() & new.keys())
    return len(new.keys() - old), len(old.keys() - new), changed


@pytest.mark.parametrize("mode", ["snapshot", "changes"])
@pytest.mark.parametrize("seed", [*range(3), *sample(range(3, 16), 4)])
def test_history_equals_the_model_and_the_past_never_changes(box, mode, seed):
    rng, files, status, past, meaning = random.Random(seed), {}, {}, {}, {}
    box.declare({"k": "string", "v": "int"}, mode=mode, **{**LENIENT, "max_quarantined": 0.4})
    days = DAYS if seed % 2 else (1, 2, 2, 2, 2)  # half the seeds crowd one date
    for _ in range(12):
        before = box.position
        done = random_step(box, rng, mode, files, status, days)
        loaded = [files[tag] for tag in files if status[tag] == "loaded"]
        for cut in DAYS:
            rows = past[cut, box.position] = box.rows(cut)
            assert rows == state_on(cut, loaded, mode, files.values())
            assert meaning.setdefault(box.in_force(cut), rows) == rows, "one tag, two sets of rows"
        written = [one for one in Journal.read(box.warehouse).entries if one.position > before]
        restated = [one for one in written if one.event == "restated" and one.date == done.date]
        for one in [*[done] * (done.status == "loaded"), *restated]:
            date, _, records, _ = files[one.basis if one in restated else one.tag]
            old, new = dict(past.get((date, before), [])), dict(past[date, box.position])
            assert (one.added, one.removed, one.changed) == counts_between(old, new)
            if one is done or mode == "snapshot":  # several files of changes make up one date
                assert one.carried == sum(records[key] == "bad" for key in records.keys() & new.keys())
        first, second = rng.choice(DAYS), rng.choice(DAYS)
        old, new = dict(past.get((first, before), [])), dict(past[second, box.position])
        found = history.changes(box.warehouse, box.contract, (day(first), before), (day(second), box.position))
        assert (found.added, found.removed, found.changed) == counts_between(old, new)
        history.pin(box.warehouse, box.contract, day(second), box.position, BUILD)
        assert box.tuples("select k, v from src.item order by k") == past[second, box.position]

    assert box.failed_checks() == []
    versions = box.warehouse.query("select * from src.item__scd2")
    for view in (box.contract.scd2, box.contract.quarantine):
        assert history.rows_in(box.warehouse, box.contract, view) == box.warehouse.value(f"select count(*) from {view}")
    known_at = dict(box.tuples("select * from ledger.commits"))
    for (cut, position), rows in past.items():
        instant = known_at[position]
        then = [v for v in versions if v["known_from"] <= instant and (not v["known_to"] or instant < v["known_to"])]
        true = [v for v in then if v["valid_from"] <= day(cut) < (v["valid_to"] or day(999))]
        assert sorted((v["k"], v["v"]) for v in true) == rows
        assert history.position(box.warehouse, instant) == position
        assert cut % 2 or box.rows(cut, position) == rows
    assert len({(v["item_sk"], v["k"], v["v"], v["valid_from"]) for v in versions}) == len(
        {v["item_sk"] for v in versions}
    )
    for version in (v for v in versions if not v["known_to"]):
        date, _, records, _ = files[version["snapshot"]]
        assert status[version["snapshot"]] == "loaded" and day(date) == version["valid_from"]
        assert version["file"].startswith(str(day(date)))
        assert list(records.items())[version["line"] - 2] == (version["k"], version["v"])
    timeline = box.timeline()
    assert not [a for a, b in itertools.pairwise(timeline) if a[:2] == b[:2] and a[3] == b[2]]


def test_a_restatement_counts_the_keys_that_its_basis_still_carries(box):
    box.declare({"k": "string", "v": "int"}, **LENIENT)
    box.load(1, "k,v\na,1")
    withdrawn = box.load(2, "k,v\na,2")
    box.load(2, "k,v\na,oops\nb,1")
    box.decide("withdraw", withdrawn.tag)
    restated = Journal.read(box.warehouse).tags(None)[box.in_force()]
    assert (box.rows(), restated.kind, restated.carried, restated.changed) == (
        [("a", 1), ("b", 1)],
        "restatement",
        1,
        1,
    )


@pytest.mark.parametrize("mode", ["snapshot", "changes"])
def test_a_record_that_a_correction_breaks_keeps_the_version_that_it_corrects(box, mode):
    box.declare({"id": "int", "placed": "date"}, mode=mode, **LENIENT)
    first = box.load(1, "id,placed\n200,2025-07-09\n201,2025-07-10")
    second = box.load(1, "id,placed\n200,2025-07-09\n201,10th July", replaces=first.tag)
    assert ([row[0] for row in box.rows()], second.carried, second.removed) == ([200, 201], 1, 0)
    box.decide("withdraw", first.tag)
    assert [row[0] for row in box.rows()] == [200] and box.in_force() == box.tag(1, 3)
