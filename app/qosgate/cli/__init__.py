"""Options and exit statuses. The work is in `commands`, imported late so that `--help` stays quick."""
