"""Writes formats/<version>-secrets.tar.xz: a close whose SQL holds values from the environment, and an erasure.

Run it with the code of that format first on the path. It uses nothing that the first release lacks.
"""

import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

ENVIRONMENT = {"API_SALT": "zqsal", "API_TOKEN": "zqtoken-0123456789"}
FILES = {
    "dbt_project.yml": "name: shop\nprofile: shop\nmodels: {+materialized: table}\n",
    "profiles.yml": "shop: {target: dev, outputs: {dev: {type: duckdb, path: warehouse.duckdb}}}\n",
    "breadcrumbs.yml": "settle_seconds: 0\n",
    "models/sources.yml": "sources: [{name: crm, tables: [{name: shops, config: {meta: {breadcrumbs: {key: [id]}}}, "
    "columns: [{name: id, data_type: integer}, {name: size, data_type: integer}]}]}]\n",
    "models/salted.sql": "select size, md5(id || '{{ env_var('API_SALT') }}') as a, "
    "md5('{{ env_var('API_TOKEN') }}' || id) as b from {{ source('crm', 'shops') }}\n",
    "models/total.sql": "select sum(size) as size from {{ ref('salted') }}\n",
    "landing/crm.shops/2025-01-31.csv": "id,size\n1,10\n2,20\n3,40\n",
}


def main(version):
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary, "project")
        for name, text in FILES.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        for line in ("run", "close january --cut 2025-01-31 --who Finance", "erase crm.shops --key 2 --who Privacy"):
            command = [sys.executable, "-m", "breadcrumb_assets.cli", *line.split()]
            subprocess.run(command, cwd=folder, env=os.environ | ENVIRONMENT, check=True)
        with tarfile.open(Path(__file__).with_name("formats") / f"{version}-secrets.tar.xz", "x:xz") as archive:
            for name in (*FILES, "warehouse.duckdb", ".breadcrumbs/kept"):
                archive.add(folder / name, name)


if __name__ == "__main__":
    main(sys.argv[1])
