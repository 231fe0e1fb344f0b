"""Stands in for a mid-sized app's imports: a second of work, which leaves 100 MB of small Python objects."""

import time

_began = time.process_time()
OBJECTS = [{"name": f"object-{number}", "parts": [number, str(number)]} for number in range(235_000)]
while time.process_time() < _began + 1:
    pass
