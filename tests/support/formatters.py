"""What JSON tools do to a file."""

import json
from decimal import Decimal


def through_doubles(path):
    """Rewrite a file as JavaScript's JSON functions would: 1.0 becomes 1, and 2**63 - 1 becomes 9223372036854776000."""

    def number(text):
        value = float(text)
        return int(Decimal(repr(value))) if value.is_integer() and abs(value) < 1e21 else value

    path.write_text(json.dumps(json.loads(path.read_bytes(), parse_int=number, parse_float=number), sort_keys=True))
