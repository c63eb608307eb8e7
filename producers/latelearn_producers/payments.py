"""Made-up card payments, of which only the frauds are ever labelled, days or weeks later.

About one in 200 is a fraud. Half come in bursts, when a stolen card is used again and again within
minutes. Honest cards have short runs too. Of the other frauds, some are likelier at risky
merchants, online, abroad, at night, and far above the card's usual amount. The rest come in
attacks, each of which works a few merchants, or a batch of cards, for some weeks and then stops.
"""

from collections.abc import Iterator
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np

from latelearn.formats.values.columns import features_of, read_column
from latelearn.jit.arrays import F64, I64, Array, Bools
from latelearn_producers.chance import Purpose, generator
from latelearn_producers.source import Block, Source

_ROWS = 200_000  # 125 days
_BEGINNING = 1_704_067_200  # 1 January 2024
_DAY = 86_400
_PERIOD_DAYS, _PERIOD_ROWS = 5, 8_000  # what is drawn at once
_CARDS, _MERCHANTS = 5_000, 800
_CATEGORIES = np.array(
    ["groceries", "fuel", "dining", "transport", "clothing", "electronics", "travel", "gaming"]
)
_COUNTRIES = np.array(["DE", "FR", "GB", "IT", "ES", "NL", "PL", "US", "BR", "SG"])
_NAMES = ("card", "merchant", "category", "country", "abroad", "online", "amount", "hour")

_STEADY_SHARE = 0.0012  # of payments, that are frauds outside bursts and attacks
_ATTACK_SHARE = 0.0006  # likewise, for each attack while it lasts
_ATTACK_EVERY, _ATTACK_DAYS = 12, (12, 36)
_ATTACKED_SHARE = 0.006  # of payments, that an attack's merchants or cards have between them
_LONGEST_DELAY = 29.5 * _DAY


class _Runs(NamedTuple):
    """Payments with one card, soon after each other."""

    a_period: int
    lengths: tuple[int, int]  # the least and the most
    gap: float  # seconds, on average


_BURSTS, _TRIPS = _Runs(3, (4, 10), 40.0), _Runs(150, (2, 3), 600.0)


class _Payments(NamedTuple):
    day: F64  # since the beginning
    card: I64
    merchant: I64
    country: I64
    abroad: Bools
    online: Bools
    amount: F64
    risk: F64  # in proportion to the chance of a fraud outside bursts and attacks
    in_burst: Bools


class _Attack(NamedTuple):
    first_day: float
    last_day: float
    on_cards: bool
    chance: F64  # of a fraud, for each card or merchant


def payments(seed: int, size: int = _ROWS, *, every_label: bool = False) -> Source:
    """With `every_label`, for benchmarks, the same rows have their true labels and no delays."""
    return Source(
        _NAMES,
        partial(_blocks, seed, size, every_label),
        size,
        has_times=True,
        has_waits=not every_label,
        resized=partial(payments, seed, every_label=every_label),
    )


class _Market:
    """The cards and merchants, which stay as they are."""

    def __init__(self, random: np.random.Generator) -> None:
        self.card_share = _shares(random.lognormal(0, 1, _CARDS))
        self.merchant_share = _shares(random.permutation(1 / np.arange(3.0, _MERCHANTS + 3)))
        self.category = random.integers(len(_CATEGORIES), size=_MERCHANTS)
        homes = _shares(1 / np.arange(1.0, len(_COUNTRIES) + 1))
        self._home = random.choice(len(_COUNTRIES), _CARDS, p=homes)
        self._card_level = random.normal(3, 0.6, _CARDS)
        self._merchant_level = random.normal(0.15 * self.category - 0.4, 0.3)
        self._online_share = random.beta(0.3 + 0.15 * self.category, 1.5)
        self._merchant_risk = random.normal(0.1 * self.category, 1.0)

    def draw(self, random: np.random.Generator, period: int) -> _Payments:
        size = _PERIOD_ROWS
        hour = random.normal(14.5, 4.8, size) % 24
        day = period * _PERIOD_DAYS + random.integers(_PERIOD_DAYS, size=size) + hour / 24
        card = random.choice(_CARDS, size, p=self.card_share)
        bursts_end = _make_runs(random, _BURSTS, day, card, 0)
        _make_runs(random, _TRIPS, day, card, bursts_end)
        day = day.clip(max=(period + 1) * _PERIOD_DAYS)
        order = np.argsort(day, kind="stable")
        day, card, in_burst = day[order], card[order], order < bursts_end
        merchant = random.choice(_MERCHANTS, size, p=self.merchant_share)
        online = random.random(size) < np.where(in_burst, 0.7, self._online_share[merchant])
        abroad = random.random(size) < 0.04 + 0.12 * online
        away = abroad * random.integers(1, len(_COUNTRIES), size=size)
        excess = 0.6 * random.standard_t(5, size).clip(-6, 9) + 0.5 * in_burst
        amount = np.exp(self._card_level[card] + self._merchant_level[merchant] + excess).round(2)
        circumstances = 1.3 * online + 1.3 * abroad + 1.0 * (day % 1 < 0.25) + excess.clip(0, 2.5)
        risk = np.exp(self._merchant_risk[merchant] + circumstances)
        country = (self._home[card] + away) % len(_COUNTRIES)
        return _Payments(day, card, merchant, country, abroad, online, amount, risk, in_burst)

    def attacks(self, random: np.random.Generator) -> Iterator[_Attack]:
        """In the order in which they begin. Some are under way when the stream does."""
        for number in count(-2):
            first_day = (number + random.random()) * _ATTACK_EVERY
            on_cards = number % 3 == 0
            share = self.card_share if on_cards else self.merchant_share
            order = random.permutation(np.flatnonzero(share < _ATTACKED_SHARE))
            targets = order[: np.searchsorted(np.cumsum(share[order]), _ATTACKED_SHARE) + 1]
            chance = np.zeros(len(share))
            chance[targets] = _ATTACK_SHARE / share[targets].sum()
            yield _Attack(first_day, first_day + random.uniform(*_ATTACK_DAYS), on_cards, chance)


def _blocks(seed: int, size: int, every_label: bool) -> Iterator[Block]:
    concept, random = generator(seed, Purpose.CONCEPT), generator(seed, Purpose.ROWS)
    market = _Market(concept)
    per_risk = _STEADY_SHARE / market.draw(concept, 0).risk.mean()
    coming = market.attacks(concept)
    attacks = [next(coming)]
    for period, first in enumerate(range(0, size, _PERIOD_ROWS)):
        rows = market.draw(random, period)
        while attacks[-1].first_day <= rows.day[-1]:
            attacks.append(next(coming))
        attacks = [attack for attack in attacks if attack.last_day > rows.day[0]]
        chance = per_risk * rows.risk + sum(_added_chance(attack, rows) for attack in attacks)
        is_fraud = (random.random(_PERIOD_ROWS) < chance) | rows.in_burst
        delays = (_LONGEST_DELAY * random.beta(2, 6, _PERIOD_ROWS)).round()
        block = Block(
            features_of(
                {name: read_column(name, cells.tolist()) for name, cells in _cells(market, rows)},
                _PERIOD_ROWS,
            ),
            np.where(is_fraud, 1, np.array(0 if every_label else None)).tolist(),
            times=(_BEGINNING + rows.day * _DAY).round(),
            waits=None if every_label else np.where(is_fraud, delays, np.nan),
        )
        yield block.take(np.arange(min(_PERIOD_ROWS, size - first)))


def _make_runs(random: np.random.Generator, runs: _Runs, day: F64, card: I64, first: int) -> int:
    """Of the payments from `first` on. Returns the first that is left as it was."""
    for length in random.integers(*runs.lengths, size=runs.a_period, endpoint=True).tolist():
        run = slice(first, first + length)
        card[run] = card[first]
        day[run] = day[first] + random.exponential(runs.gap / _DAY, length).cumsum()
        first += length
    return first


def _added_chance(attack: _Attack, rows: _Payments) -> F64:
    is_on = (attack.first_day <= rows.day) & (rows.day < attack.last_day)
    chance: F64 = is_on * attack.chance[rows.card if attack.on_cards else rows.merchant]
    return chance


def _cells(market: _Market, rows: _Payments) -> Iterator[tuple[str, Array]]:
    columns = (
        np.char.add("c", rows.card.astype(str)),
        np.char.add("m", rows.merchant.astype(str)),
        _CATEGORIES[market.category[rows.merchant]],
        _COUNTRIES[rows.country],
        rows.abroad,
        rows.online,
        rows.amount,
        np.floor(rows.day % 1 * 24),
    )
    return zip(_NAMES, columns, strict=True)


def _shares(weights: F64) -> F64:
    shares: F64 = weights / weights.sum()
    return shares
