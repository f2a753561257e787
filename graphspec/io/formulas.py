"""Keeping text from being run as a formula when a spreadsheet opens our CSV."""

import re

import numpy as np

from .._backend import Array

# A leading apostrophe marks text. Text that already looks marked gets another, so this inverts.
_RISKY = re.compile(r"'*[=+\-@\t\r]")
_NUMBER = re.compile(r"-\d+(\.\d+)?")
FAILED_FORMULAS = "#N/A", "#NAME?", "#DIV/0!", "#REF!", "#VALUE!", "#NUM!", "#NULL!"


def protect(text: str) -> str:
    return "'" + text if _RISKY.match(text) and not _NUMBER.fullmatch(text) else text


def unprotect(text: str) -> str:
    return text[1:] if text[:1] == "'" and protect(text[1:]) == text else text


def unprotect_all(texts: Array | list[str]) -> Array:
    if "'" in "".join(texts):
        texts = [*map(unprotect, texts)]
    return np.array(texts, object)
