"""What a parameter may be. Far quicker than scikit-learn's validation, which would outlast a small fit."""

import math
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np

MOST = 2**31 - 1  # the core counts in 32 bits


class Rule(NamedTuple):
    wording: str
    allows: Callable[[Any], bool]


def is_integer(value: object) -> bool:
    return isinstance(value, (int, np.integer))


def number(wording: str, allows: Callable[[Any], bool]) -> Rule:
    return Rule(
        wording, lambda value: isinstance(value, (float, int, np.floating, np.integer)) and allows(value)
    )


def one_of(choices: Collection[str]) -> Rule:
    wording = "one of " + ", ".join(map(repr, choices))
    return Rule(wording, lambda value: isinstance(value, str) and value in choices)


def count_or(other: str | float) -> Rule:
    return Rule(
        f"{COUNT.wording} or {other!r}",
        lambda value: COUNT.allows(value) or (isinstance(value, type(other)) and value == other),
    )


COUNT = Rule("a positive 32-bit integer", lambda value: is_integer(value) and 1 <= value <= MOST)
FLAG = Rule("True or False", lambda value: isinstance(value, (bool, np.bool_)))
AMOUNT = number("a finite number, at least 0", lambda value: 0 <= value < math.inf)
POSITIVE = number("a finite number above 0", lambda value: 0 < value < math.inf)
SHARE = number("at least 0 and under 1", lambda value: 0 <= value < 1)


def check(name: str, value: object, rule: Rule) -> None:
    if not rule.allows(value):
        raise ValueError(f"The {name!r} parameter must be {rule.wording}; got {value!r}.")
