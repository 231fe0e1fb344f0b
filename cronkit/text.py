"""Users' text, made safe to show."""


def printable(text: str, *, lines: bool = False) -> str:
    """Spell out control and escape codes, so that a terminal shows them. `lines` keeps line breaks and tabs."""
    if text.isprintable():
        return text
    kept = "\n\t" if lines else ""
    return "".join(char if char.isprintable() or char in kept else ascii(char)[1:-1] for char in text)
