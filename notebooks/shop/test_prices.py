import unittest

from prices import total


class Total(unittest.TestCase):
    def test_small_order(self):
        assert total([(1000, 2)], member=False) == 2490

    def test_large_order(self):
        assert total([(2500, 2)], member=False) == 5000

    def test_member_just_under_the_limit(self):
        assert total([(2500, 2)], member=True) == 4990
