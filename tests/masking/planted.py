"""Gathers all that a project has stored or said, to search it for planted values. They all start with `zq`."""

import zipfile


def everything_in(folder, *schemas):
    """Every row of the tables and views in these schemas, by default all, as text in lower case."""
    tables = folder.rows("select table_schema, table_name from information_schema.tables order by 1, 2")
    tables = [table for table in tables if table[0] not in ("pg_catalog", "information_schema")]
    chosen = (f'"{schema}"."{name}"' for schema, name in tables if schema in (schemas or [schema]))
    return "\n".join(f"{name} {sorted(folder.rows(f'select * from {name}'), key=repr)}" for name in chosen).lower()


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return "\n".join(archive.read(name).decode("latin-1") for name in archive.namelist()).lower()


def files_in(*folders):
    paths = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return {path: path.read_bytes().decode("latin-1").lower() for path in paths}


def leaks(texts, *values):
    """Gives, for each named text that holds one of the values, the place where it does."""
    places = ((name, text, text.find(value)) for name, text in texts.items() for value in values)
    return [f"{name}: {text[max(at - 80, 0) : at + 40]}" for name, text, at in places if at >= 0]
