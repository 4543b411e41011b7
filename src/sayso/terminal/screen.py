"""Consoles that print text as it is."""

from rich.console import Console


def plain_console(*, stderr: bool = False) -> Console:
    """It finds no markup, emoji codes or things to highlight in text, and leaves wrapping to the terminal."""
    return Console(
        stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True, force_jupyter=False
    )
