from breadcrumb_assets.cli.main import main

main(prog_name="breadcrumbs")
