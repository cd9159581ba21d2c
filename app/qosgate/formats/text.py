"""Keeps other people's text from being taken for anything else."""

from json.encoder import encode_basestring_ascii

_QUOTED_CHARACTERS = 80


def printable(text: str) -> str:
    """Spell out line breaks and terminal escapes."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def quoted(text: str, most: int = _QUOTED_CHARACTERS) -> str:
    """Fit somebody's text into a one-line message."""
    return encode_basestring_ascii(text if len(text) <= most else f"{text[:most]}...")
