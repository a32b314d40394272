"""Python runs this at the start of each process that a test begins.

Such a process spends nearly half of TensorFlow's import and exit on looking for garbage.
"""

import atexit
import gc

gc.set_threshold(1_000_000)
atexit.register(gc.freeze)
