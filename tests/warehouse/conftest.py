from tests.warehouse.spark import *  # noqa: F403
