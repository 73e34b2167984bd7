"""Amounts of bytes or bits as users write them: 300, 1.5k, 8M."""

import math

from pcacodec.errors import OptionError

MULTIPLES = {"k": 10**3, "m": 10**6, "g": 10**9}


def parse_amount(name: str, value: str | float) -> float:
    """The number that the argument `name` gives. It must be above 0."""
    text = str(value).strip().lower()
    digits, multiple = (text[:-1], MULTIPLES[text[-1]]) if text.endswith(tuple(MULTIPLES)) else (text, 1)
    try:
        amount = round(float(digits) * multiple, 6)  # 4.1k is 4100, and not just under it
    except ValueError:
        amount = math.nan
    if not 0 < amount < math.inf:
        raise OptionError(f"`{name}` must be a number above 0, which may end in k, M or G")
    return amount
