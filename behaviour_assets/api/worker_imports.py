"""Imported by the process that workers are forked from, and by no other."""

import atexit
import gc
import os
import signal
from importlib import import_module

signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C then ends it with no traceback
gc.disable()
for name in ("loky", "behaviour_assets.readers.files", "behaviour_assets.api.pipeline"):
    import_module(name)
import_module("behaviour_assets.model.tables").load_checks()
gc.freeze()  # pages that the collector never touches stay shared
gc.enable()
# It holds the command's output open, so its slow shutdown would keep a pipe's reader waiting.
atexit.register(os._exit, 0)
