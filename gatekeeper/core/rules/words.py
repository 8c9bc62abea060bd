"""How a rule's sentences get into the report's catalogues of translations."""


def _(sentence: str) -> str:
    """Marks a sentence for translation."""
    return sentence
