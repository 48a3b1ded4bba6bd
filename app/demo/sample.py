"""The sample project, and the change that the script makes to it."""

from pathlib import Path

_CART = '''\
"""A shopping cart. Prices are in cents."""

PRICES = {"tea": 450, "mug": 1200, "kettle": 3900}


def total(items):
    subtotal = sum(PRICES[item] for item in items)
    return subtotal
'''
_TESTS = """\
import unittest

from cart import total


class TestTotal(unittest.TestCase):
    def test_prices_add_up(self):
        self.assertEqual(total(["tea", "mug"]), 1650)

    def test_a_coupon_takes_its_share_off(self):
        self.assertEqual(total(["tea", "mug"], coupon="TEA10"), 1485)

    def test_an_unknown_coupon_takes_nothing_off(self):
        self.assertEqual(total(["mug"], coupon="NOPE"), 1200)
"""
COUPONS = '''\
"""Coupon codes."""

PERCENT_OFF = {"TEA10": 10, "HALF": 50}


def discount(code, subtotal):
    return subtotal * PERCENT_OFF.get(code, 0) // 100
'''
OLD_TOTAL = _CART[_CART.index("PRICES = ") :]
NEW_TOTAL = "from coupons import discount\n\n" + OLD_TOTAL.replace("(items)", "(items, coupon=None)").replace(
    "return subtotal", "return subtotal - discount(coupon, subtotal)"
)


def write_project(root: Path) -> None:
    root.mkdir()
    for name, text in {"cart.py": _CART, "test_cart.py": _TESTS}.items():
        (root / name).write_text(text, encoding="utf-8", newline="\n")
