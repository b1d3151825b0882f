"""A gRPC caller that never reads its socket holds up neither a stop nor a reload."""

import socket
import struct
from pathlib import Path

import harness
import service

DATA, HEADERS, SETTINGS, WINDOW_UPDATE = 0, 1, 4, 8
END_STREAM, END_HEADERS = 1, 4
INITIAL_WINDOW_SIZE = 4
WIDE = 1 << 30

CALLS = 500
DEVICES = f"devices: [{', '.join(['mlx5'] * 64)}]"
LIST_DEVICES = {
    ":method": "POST",
    ":scheme": "http",
    ":path": "/vrnic.v1.Admin/ListDevices",
    ":authority": "localhost",
    "content-type": "application/grpc",
    "te": "trailers",
}


def frame(kind, flags, stream, payload):
    return len(payload).to_bytes(3) + struct.pack("!BBI", kind, flags, stream) + payload


def flood():
    """HTTP/2, with windows so wide that only the socket stops the answers."""
    yield b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
    yield frame(SETTINGS, 0, 0, struct.pack("!HI", INITIAL_WINDOW_SIZE, WIDE))
    yield frame(WINDOW_UPDATE, 0, 0, struct.pack("!I", WIDE))
    headers = "".join(
        f"\0{len(name):c}{name}{len(value):c}{value}" for name, value in LIST_DEVICES.items()
    )
    for stream in range(1, 2 * CALLS, 2):
        yield frame(HEADERS, END_HEADERS, stream, headers.encode())
        yield frame(DATA, END_STREAM, stream, bytes(5))


def is_jammed(pid):
    """Whether many calls have a thread, and none gets on."""
    try:
        states = [each.read_text().split()[2] for each in Path(f"/proc/{pid}/task").glob("*/stat")]
    except OSError:
        return False
    return len(states) > CALLS // 5 and set(states) == {"S"}


class DeafCallers(service.ServiceTest):
    def jam(self, caller, address):
        caller.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        with harness.as_user():
            caller.connect(address)
        caller.sendall(b"".join(flood()))
        harness.wait_until(lambda: is_jammed(self.daemon.pid), "the answers were stuck")

    def test_daemon_stops(self):
        caller = self.enterContext(socket.socket(socket.AF_UNIX))
        self.start_daemon(config=DEVICES)
        path = self.shell.runtime_dir / "control.sock"
        self.jam(caller, str(path))
        self.stop_daemon()
        self.assertFalse(path.exists())

    def test_remote_control_is_switched_off(self):
        caller = self.enterContext(socket.socket())
        self.start_daemon(config=f"{DEVICES}\nremote: {{listen: 127.0.0.1:0}}")
        port = self.shell.query("server", "show")["listen_address"].split(":")[1]
        self.jam(caller, ("127.0.0.1", int(port)))
        self.assertEqual(self.reload(DEVICES), "")
        self.assertEqual(self.shell.query("server", "show")["listen_address"], "")
