"""The limits that take thousands of descriptors to reach."""

import contextlib
import errno
import fcntl
import os
import resource
import socket
import struct

import couriers

DESCRIPTORS = 16384
HELLO, SHARE_SEGMENT = 1, 2  # Of proto/abi/attach.h.

# Prints how many channels of one kind it could make.
CHANNELS = """
import ctypes, sys
verbs, cm = ctypes.CDLL("libibverbs.so.1"), ctypes.CDLL("librdmacm.so.1")
for call in ("ibv_get_device_list", "ibv_open_device", "ibv_create_comp_channel"):
    getattr(verbs, call).restype = ctypes.c_void_p
cm.rdma_create_event_channel.restype = ctypes.c_void_p
device = ctypes.c_void_p.from_address(verbs.ibv_get_device_list(None))
context = ctypes.c_void_p(verbs.ibv_open_device(device))
make = {"cm": cm.rdma_create_event_channel, "cq": lambda: verbs.ibv_create_comp_channel(context)}
print(sum(bool(make[sys.argv[1]]()) for _ in range(4100)))
"""


def request(connection, verb, *descriptors):
    """Returns the errno of the reply."""
    socket.send_fds(connection, [struct.pack("II72x", 1, verb)], descriptors)
    reply = connection.recv(4096)
    if not reply:
        raise ConnectionResetError
    return struct.unpack_from("i", reply)[0]


class Limits(couriers.CourierTest):
    def setUp(self):
        super().setUp()
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        if hard < DESCRIPTORS:
            self.cannot_run(f"the hard limit of descriptors is below {DESCRIPTORS}")
        resource.setrlimit(resource.RLIMIT_NOFILE, (DESCRIPTORS, hard))
        self.start_host(models=["mlx5"])
        self.connections = contextlib.ExitStack()
        self.addCleanup(self.connections.close)

    def tearDown(self):
        self.connections.close()
        self.idle_footprint(self.daemon.pid)
        self.dismiss([self.courier(self.places * 2)])

    def attach(self):
        connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.connections.enter_context(connection)
        connection.connect(str(self.shell.runtime_dir / "attach.sock"))
        self.assertEqual(request(connection, HELLO), 0)
        return connection

    def test_channels(self):
        for kind in ("cm", "cq"):
            self.assertEqual(self.host.run("python3", "-c", CHANNELS, kind).stdout, "4096\n")

    def test_clients(self):
        for _ in range(4096):
            self.attach()
        self.assertRaises(ConnectionError, self.attach)

    def test_segments(self):
        segment = os.memfd_create("segment", os.MFD_ALLOW_SEALING)
        self.addCleanup(os.close, segment)
        os.ftruncate(segment, 4096)
        seals = fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW | fcntl.F_SEAL_SEAL
        fcntl.fcntl(segment, fcntl.F_ADD_SEALS, seals)
        for _ in range(16384 // 64):
            connection = self.attach()
            for _ in range(64):
                self.assertEqual(request(connection, SHARE_SEGMENT, segment), 0)
        self.assertEqual(request(self.attach(), SHARE_SEGMENT, segment), errno.ENOMEM)
