"""The `tilewright` command. Each subcommand has a module with `add_arguments` and `run`."""
