"""The `behaviour` command. Modules here import the API inside their commands, so that `--help` is instant."""
