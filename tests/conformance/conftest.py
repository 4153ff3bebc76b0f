from tests.engines.spark import *  # noqa: F403
