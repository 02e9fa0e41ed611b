"""Run in a new network namespace: the demo and a served run, each under strace."""

import fcntl
import socket
import struct
import subprocess
import sys
from pathlib import Path

from tests.flows.serving import CURATE, Served, alive, environment, until

SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def strace(log):
    calls = "trace=connect,bind,sendto,sendmsg,sendmmsg"
    return ["strace", "-f", "-qq", "--seccomp-bpf", "-s", "0", "-e", calls, "-o", str(log)]


def main(folder):
    assert "lo" in dict(socket.if_nameindex()).values()
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    demo = [*strace(folder / "demo.trace"), *CURATE, "demo", "--cache", "demo-cache"]
    subprocess.run(demo, cwd=folder, env=environment(folder), check=True)

    catalog = {"recipes": {"demo": {"drawn": True}}}
    with Served(folder, catalog, prefix=strace(folder / "serve.trace")) as served:
        assert served.finish(served.submit("demo"))["type"] == "COMPLETED", served.output
        # The page that creates work pools asks for this, and Prefect would ask GitHub.
        assert served.ask("/collections/views/aggregate-worker-metadata")
        family = served.family()
        family[1].terminate()
        assert served.process.wait() == 0, served.output
        until(lambda: not alive(family), "every process to end")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
