"""The least that a release can cost in Dagster: importing it, and recording a load and a build that do nothing."""

import gc
import os
import sys

if __name__ == "__main__":
    gc.disable()
    import dagster as dg

    @dg.asset
    def nothing() -> None:
        return None

    with dg.DagsterInstance.from_config(sys.argv[1]) as instance:
        for _ in ("load", "build"):
            dg.materialize([nothing], instance=instance)
    os._exit(0)  # without the time that Python takes to tidy up
