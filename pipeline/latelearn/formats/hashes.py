"""The hashes that stand for categories and classes. Stored state has them, so they never change.

A *token* stands for one value of one feature. Its top 20 bits stand for the feature's name, and the
next bit marks a word of a text.
"""

from functools import lru_cache
from hashlib import blake2b

from latelearn.formats.labels import Label, label_text

FEATURE_SHIFT, WORD_BIT = 44, 1 << 43  # in a token
_SAME = {"true": "1", "false": "0"}  # as in Python, where they are one key of a dict


def hashed(text: str) -> int:
    digest = blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, "little")


@lru_cache(4096)
def feature_of(name: str) -> int:
    """What `token_feature` gives for this feature's tokens."""
    return hashed(name) >> FEATURE_SHIFT


@lru_cache(2**15)
def value_token(name: str, value: str) -> int:
    return feature_of(name) << FEATURE_SHIFT | hashed(f"{name}\0{value}") % WORD_BIT


def class_text(label: Label) -> str:
    """The same for all labels that are one class."""
    text = label_text(label)
    return _SAME.get(text, text)


def code_of(label: Label) -> float:
    """What stands for a class in the join and in the entity store."""
    digest = blake2b(class_text(label).encode(errors="surrogatepass"), digest_size=6)
    return float(int.from_bytes(digest.digest()))
