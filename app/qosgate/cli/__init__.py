"""One command a file. Heavy imports stay inside the commands, so that `--help` is quick."""
