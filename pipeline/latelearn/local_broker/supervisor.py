"""Runs a command for as long as its own standard input stays open.

The parent holds the other end, so the command ends with the parent even after `kill -9`. Any
byte on standard input kills the command at once; the end of input gives it time to shut down.
"""

import os
import subprocess
import sys
import threading

GRACE_SECONDS = 20


def _end_with_input(child: "subprocess.Popen[bytes]") -> None:
    if os.read(0, 1):
        child.kill()
    child.terminate()
    try:
        child.wait(GRACE_SECONDS)
    except subprocess.TimeoutExpired:
        child.kill()


if __name__ == "__main__":
    command = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL)
    threading.Thread(target=_end_with_input, args=(command,), daemon=True).start()
    sys.exit(command.wait())
