"""Keeps other people's text from being taken for anything else."""


def printable(text: str) -> str:
    """With line breaks and terminal escapes spelled out."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
