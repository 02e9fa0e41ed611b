"""Nothing tries to reach out, from the CLI or from a served run."""

import re
import shutil
import subprocess
import sys
from ipaddress import ip_address
from pathlib import Path

import pytest

from tests.flows.offline import strace

UNSHARE = ["unshare", "--map-root-user", "--net"]


def reaching_out(trace):
    """The calls that name an address off this machine, or that go to a resolver."""

    def outside(line):
        addresses = re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', line)
        resolver = re.search(r"htons\((53|5353|853)\)|systemd/resolve", line)
        return resolver or not all(ip_address(each).is_loopback for each in addresses)

    return [line for line in trace.splitlines() if outside(line)]


def test_the_trace_reader_tells_inside_from_outside():
    inside = (
        'connect(3, {sa_family=AF_INET, sin_port=htons(4200), sin_addr=inet_addr("127.0.0.1")})'
    )
    outside = [
        inside.replace("127.0.0.1", "192.0.2.1"),
        inside.replace("4200", "53"),
        'connect(3, {sa_family=AF_INET6, inet_pton(AF_INET6, "2001:db8::1", &sin6_addr)})',
    ]
    assert reaching_out("\n".join([inside, *outside])) == outside


def test_the_demo_and_a_served_run_stay_on_loopback(tmp_path):
    probe = [*UNSHARE, *strace(tmp_path / "probe"), "true"]
    if not shutil.which("unshare") or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("unshare or strace cannot be used here")
    driver = [sys.executable, "-m", "tests.flows.offline", tmp_path]
    subprocess.run([*UNSHARE, *driver], cwd=Path(__file__).parents[2], check=True)

    demo, serve = ((tmp_path / f"{name}.trace").read_text() for name in ("demo", "serve"))
    assert 'inet_addr("127.0.0.1")' in serve, "The trace must show the calls that were made."
    assert reaching_out(demo) == []
    assert reaching_out(serve) == []
