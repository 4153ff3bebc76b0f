"""A waiter on a real Spark server, with a rival's step placed between two of its statements."""

import re
from contextlib import contextmanager

import pytest

from breadcrumbs.engines import Native, leases
from breadcrumbs.engines.spark import turns
from breadcrumbs.errors import BusyError, EngineError
from breadcrumbs.sql.text import Relation

pytestmark = pytest.mark.spark


class Race:
    def __init__(self, project, waiter, rival):
        self.project, self.waiter, self.rival = project, waiter, rival
        self.view = Relation(rival.ledger_schema, "turn")
        rival.create_schema(self.view)

    def hold(self, holder):
        self.rival.execute(f"create view {self.view} as select '{holder}' as holder")
        return leases.Lease(self.view, holder)

    def hold_and_die(self):
        """A holder from the waiter's own folder counts as dead at once."""
        with self.taken() as lease:
            where = lease.holder.rpartition(" ")[0]
        return self.hold(f"{where} 0")

    def holder(self):
        return self.rival.value(f"select holder from {self.view}")

    def taken(self):
        return turns.holding(self.project, self.waiter, self.view.name, self.project.warehouse, patience=0)

    def at(self, pattern, step, times=1):
        """Gives the waiter's matching statements to `step`, as a function that sends one."""
        send, left = self.waiter._send, list(range(times))

        def sending(sql):
            if not (left and re.search(pattern, sql, re.IGNORECASE)):
                return send(sql)
            left.pop()
            return step(lambda: send(sql))

        self.waiter._send = sending
        return left


def then(action):
    def step(send):
        try:
            return send()
        finally:
            action()

    return step


def failing(message):
    def step(_=None):
        raise EngineError(message)

    return step


@pytest.fixture
def race(spark_project):
    with spark_project.warehouse() as waiter, spark_project.warehouse() as rival:
        yield Race(spark_project, waiter, rival)


@contextmanager
def finding_it_busy(where):
    with pytest.raises(BusyError, match=f"^{where} is still writing"):
        yield


def test_a_beat_that_appears_just_after_it_was_sought(race):
    lease = race.hold("first 1")
    left = race.at("`beat_", then(lambda: race.rival.replace_view(lease.beat, Native("select 1 as beat"))))
    with finding_it_busy("first"), race.taken():
        pass
    assert not left


def test_a_lease_that_changes_hands_while_it_is_read(race):
    race.hold("first 1")
    race.at("^create view", then(lambda: race.rival.execute(f"drop view {race.view}")))
    race.at("(?s)^select to_json.*`turn`", then(lambda: race.hold("second 2")))
    with finding_it_busy("second"), race.taken():
        pass


def test_a_create_that_meets_a_holder_letting_go_is_tried_again(race):
    left = race.at("^create view", failing("[TABLE_OR_VIEW_NOT_FOUND] The table or view `turn` cannot be found."))
    with race.taken() as lease:
        assert race.holder() == lease.holder and not left


def test_a_create_whose_answer_is_lost_has_taken_the_lease(race):
    race.at("^create view", then(failing("No Spark server answers")))
    renames = race.at("rename", failing("It expired its own lease."))
    with race.taken() as lease:
        assert race.holder() == lease.holder and renames


def test_a_dead_holders_lease_is_taken_and_nothing_of_it_stays(race):
    race.rival.replace_view(race.hold_and_die().beat, Native("select 1 as beat"))
    with race.taken() as lease:
        assert race.holder() == lease.holder
    assert race.rival.names(race.view) == set()


def test_of_two_waiters_for_a_dead_holder_the_slower_leaves_the_other_its_lease(race):
    dead = race.hold_and_die()

    def take_it_first():
        turns._expire(race.rival, dead)
        race.hold("quicker 2")

    race.at("`beat_", then(take_it_first))
    with finding_it_busy("quicker"), race.taken():
        pass
    assert race.holder() == "quicker 2"


@pytest.mark.parametrize("refused", ["^create view", "(?s)^select to_json.*`turn`", "^alter view"])
def test_a_lasting_refusal_is_reported(race, refused):
    if refused != "^create view":
        race.hold_and_die()
    left = race.at(refused, failing("PERMISSION_DENIED"), times=100)
    with pytest.raises(EngineError, match="PERMISSION_DENIED"), race.taken():
        pass
    assert left
