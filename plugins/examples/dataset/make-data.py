"""make-data.py FOLDER ROWS writes a year of made-up rides, a file a month. It prints the questions
with their answers, which must stay out of the folder."""
import collections
import json
import pathlib
import random
import sys

folder, rows = pathlib.Path(sys.argv[1]), int(sys.argv[2])
folder.mkdir(exist_ok=True)
random.seed(0)
rides, longest = collections.Counter(), 0
for month in range(1, 13):
    with open(folder / f"{month:02}.csv", "w", encoding="utf-8") as file:
        print("station,minutes", file=file)
        for station in random.choices(["harbour", "park", "zoo"], [9, 6, month * 2], k=rows // 12):
            minutes = random.randint(1, 30 + 5 * month)
            rides[station] += 1
            longest = max(longest, minutes)
            file.write(f"{station},{minutes}\n")

json.dump([
    {"id": "stations", "question": "How many stations are there?", "answer": len(rides)},
    {"id": "longest", "question": "How many minutes did the longest ride take?", "answer": longest},
    {"id": "zoo", "question": "How many rides began at the zoo?", "answer": rides["zoo"]},
], sys.stdout, indent=1)
