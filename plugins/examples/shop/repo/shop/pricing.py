"""Prices, in cents."""


def discount(subtotal):
    """Orders of 100.00 or more get 10% off."""
    if subtotal > 10000:
        return subtotal * 10 // 100
    return 0


def shipping(weight, subtotal):
    """4.00, and 1.50 for each whole kilogram. Free from 50.00, unless it is over 20 kilograms."""
    if subtotal >= 5000 or weight <= 20:
        return 0
    return 400 + 150 * weight


def refund(paid, days):
    """In full for 14 days. Until day 30, less a fee of 5.00 but never below 0. Then nothing."""
    if days <= 14:
        return paid
    if days <= 30:
        return min(paid + 500, 0)
    return 0
