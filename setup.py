"""All settings are in pyproject.toml. This only makes an editable install copy `data-files` too."""

import setuptools


class Distribution(setuptools.Distribution):
    has_data = setuptools.Distribution.has_data_files


setuptools.setup(distclass=Distribution)
