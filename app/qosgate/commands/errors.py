"""The one way in which a command gives up."""


class CommandError(Exception):
    """Each argument is a line for the user."""
