"""Measures memory as the system sees it. tracemalloc does not see torch's."""

import subprocess
import sys
from pathlib import Path

import pytest

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

_SCRIPT = """
import resource
from pathlib import Path

def megabytes(field):
    return next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith(field)) / 1000

{setup}
cap = int(1e6 * (megabytes("VmData") + {cap}))
resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
Path("/proc/self/clear_refs").write_text("5")
before = megabytes("VmRSS")
{work}
print(megabytes("VmHWM") - before)
"""


def peak_megabytes(setup, work, cap=3000):
    """How far `work` raises the memory of a new process that has run `setup`. It may allocate `cap` megabytes."""
    root = f"import sys; sys.path.append({str(Path(__file__).parents[1])!r})\n"
    script = _SCRIPT.format(setup=root + setup, work=work, cap=cap)
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr[-3000:]
    return float(result.stdout.split()[-1])
