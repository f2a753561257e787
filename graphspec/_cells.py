"""What the file readers and the estimators must agree on about a table's cells."""

BOOLEANS = {"true": "1", "false": "0", "yes": "1", "no": "0"}
# A column such as 0, 1, 2, 3+ is a category. With more numbers than this, a word is a mistake.
MOST_NUMBERED_LEVELS = 20
