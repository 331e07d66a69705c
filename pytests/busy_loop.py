"""
usage: busy_loop.py SECONDS IDLE_FACTOR
Competes for a core: it spins for up to a scheduler slice, then sleeps IDLE_FACTOR times as long.
"""

import random
import sys
import time

MAX_BURST_SECONDS = 0.004

if __name__ == "__main__":
    end = time.monotonic() + float(sys.argv[1])
    while (start := time.monotonic()) < end:
        burst = random.uniform(0, MAX_BURST_SECONDS)
        while time.monotonic() < start + burst:
            pass
        if idle_factor := float(sys.argv[2]):
            time.sleep(burst * idle_factor)
