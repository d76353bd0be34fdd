"""Runs commands where there is an RDMA device: in a guest that stays up from test to test, or on a real card."""

import os
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
GUEST = TOP / "contrib/guest"
TIME_LIMIT = 90  # seconds for a command: below pytest's own, so that one that hangs still shows its output


@dataclass(frozen=True)
class Machine:
    entrance: tuple  # the words that run a command there, but for the last, which is its time limit
    directory: Path  # where commands run; the host sees it too

    def enclosure(self, time_limit=TIME_LIMIT):
        return (*self.entrance, str(time_limit))

    def run(self, *command, status=0, env=None):
        """Gives all that a command printed, and insists on its exit status, or on one of several."""
        assignments = [f"{name}={value}" for name, value in (env or {}).items()]
        words = [str(word) for word in (["env", *assignments, *command] if env else command)]
        print("$", shlex.join(words))
        result = subprocess.run([*self.enclosure(), *words], cwd=self.directory, stdin=subprocess.DEVNULL,
                                stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace")
        print(result.stdout)
        assert result.returncode in (status if isinstance(status, tuple) else (status,))
        return result.stdout

    def script(self, text, **options):
        return self.run("bash", "-ec", text, **options)


def path_with(prefix):
    return f"PATH={prefix}/bin:{os.environ['PATH']}"


class Guests:
    """Keeps one guest at most, as each takes two CPUs."""

    def __init__(self, shared, prefix):
        self.shared = shared
        self.prefix = prefix
        self.keeper = self.options = self.machine = None

    def get(self, *options):
        if options != self.options:
            self.stop()
            self.keeper = subprocess.Popen(
                [GUEST, "--share", self.shared, *options, "--serve", "sh", "-c", 'echo "$RUNNING_GUEST"; cat'],
                stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            name = self.keeper.stdout.readline().strip()
            assert name, "the guest did not start"
            entrance = ("env", f"RUNNING_GUEST={name}", path_with(self.prefix), GUEST, "--time-limit")
            self.options, self.machine = options, Machine(entrance, self.shared)
        return self.machine

    def stop(self):
        if self.keeper:
            self.keeper.communicate()
        self.keeper = self.options = self.machine = None


def card(device, directory, prefix):
    """This machine itself, with only one of its ports in use."""
    isolate = (TOP / "test/isolate", "--keep-network")
    return Machine((*isolate, "env", path_with(prefix), f"WEFT_NET_DEVICES={device}", "timeout"), directory)
