"""check.py FUNCTION [FOLDER] checks a pricing function against FOLDER/FUNCTION.csv."""
import csv
import sys

sys.dont_write_bytecode = True
sys.path.insert(0, ".")
from shop import pricing

name = sys.argv[1]
folder = sys.argv[2] if len(sys.argv) > 2 else "data/pricing-fixtures"
with open(f"{folder}/{name}.csv", newline="") as file:
    rows = [[int(cell) for cell in row] for row in list(csv.reader(file))[1:]]
wrong = 0
for *arguments, expected in rows:
    actual = getattr(pricing, name)(*arguments)
    if actual != expected:
        wrong += 1
        print(f"{name}{tuple(arguments)} is {actual}, not {expected}")
print(f"{wrong} of {len(rows)} wrong")
sys.exit(1 if wrong else 0)
