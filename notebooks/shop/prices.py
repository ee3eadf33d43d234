"""Prices for an invented shop, in cents."""


def total(items, member):
    # The discount for members is a tenth of the goods, and nothing of the shipping.
    if member:
        goods = 0
        for price, count in items:
            goods = goods + price * count
        goods = goods * 9 // 10
    else:
        goods = 0
        for price, count in items:
            goods = goods + price * count
    # Shipping is free from 5000 cents, counted after the discount.
    if goods >= 5000:
        return goods
    return goods + 490
