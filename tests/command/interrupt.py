"""Types Ctrl-C at a program under `cudahook run`, and exits with 40 + its SIGINTs."""

import os
import pty
import sys

PROGRAM = """
import signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
print("ready", flush=True)
count = 0
while signal.sigtimedwait([signal.SIGINT], 0.3 if count else 20):
    count += 1
sys.exit(40 + count)
"""

child, terminal = pty.fork()
if not child:
    os.execvp("cudahook", ["cudahook", "run", "-q", sys.executable, "-c", PROGRAM])
os.read(terminal, 100)
os.write(terminal, b"\x03")
sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
