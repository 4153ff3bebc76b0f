"""A loader as a process of its own, which can be made to die: `python -m tests.history.loader DIR [options]`."""

import argparse
import itertools
import os
import resource
import signal

from breadcrumbs.conformance.sandbox import LENIENT, Sandbox
from tests.history.support import open_project


def declared(project, warehouse):
    return Sandbox(project, warehouse, project.settings.ledger_schema + "_data").declare(**LENIENT)


def die_after_write(warehouse, count, how=signal.SIGKILL):
    writes, run = itertools.count(1), warehouse.run

    def dying(sql):
        rows = run(sql)
        if sql.lower().startswith(("insert", "commit")) and next(writes) == count:
            os.kill(os.getpid(), how)
        return rows

    warehouse.run = dying


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("project", type=open_project)
    parser.add_argument("--die-after-write", type=int)
    parser.add_argument("--only-pause", dest="how", action="store_const", const=signal.SIGSTOP, default=signal.SIGKILL)
    parser.add_argument("--largest-file", type=int, help="writes past this size fail, as on a full disk")
    options = parser.parse_args()
    if options.largest_file:
        resource.setrlimit(resource.RLIMIT_FSIZE, (options.largest_file,) * 2)
    with options.project.warehouse() as opened:
        die_after_write(opened, options.die_after_write, options.how)
        print(*(delivery.tag for delivery in declared(options.project, opened).load_pending()))
