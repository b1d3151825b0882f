"""Records a machine's cable, for Wireshark's dissectors to judge."""

import socket
import struct
import threading
import time

import network

ETH_P_ALL = 3
# These guess at what a message's bytes mean, and find fault with those of a test program.
GUESSERS = "rpcordma smb_direct nvme-rdma iser smc lnet infiniband_sdp fcoib".split()


class Capture:
    """Records until the `with` block ends."""

    def __init__(self, machine):
        machine.test.require("tshark")
        self._machine = machine
        self._file = machine.test.folder / "cable.pcap"
        (self._tap,) = machine.sockets(socket.AF_PACKET, socket.SOCK_RAW)
        self._frames = []
        self._ending = False
        self._reader = threading.Thread(target=self._read)

    def __enter__(self):
        self._tap.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 << 20)
        self._tap.bind((network.INTERFACE, ETH_P_ALL))
        self._tap.settimeout(0.05)
        self._reader.start()
        return self

    def _read(self):
        while True:
            ending = self._ending
            try:
                self._frames.append((self._tap.recv(1 << 17), time.time_ns() // 1000))
            except TimeoutError:
                if ending:
                    return

    def __exit__(self, *_):
        self._ending = True
        self._reader.join()
        with self._file.open("wb") as file:
            file.write(struct.pack("IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 1 << 18, 1))
            for frame, microseconds in self._frames:
                when = divmod(microseconds, 1_000_000)
                file.write(struct.pack("IIII", *when, len(frame), len(frame)) + frame)
        self._file.chmod(0o644)

    def dissect(self, *fields):
        """Fails if a frame is malformed. Returns the numbers that each field has had."""
        verdicts = ("_ws.malformed", "_ws.expert.severity", "_ws.col.Info")
        options = [word for name in GUESSERS for word in ("--disable-protocol", name)]
        options += [word for name in verdicts + fields for word in ("-e", name)]
        output = self._machine.test.shell.run(
            *(
                "tshark",
                "-n",
                "-r",
                self._file,
                "-T",
                "fields",
                "-Y",
                "udp.port == 4791 or iwarp_mpa",
            ),
            *("-o", "tcp.try_heuristic_first:TRUE", *options),
        ).stdout
        rows = [line.split("\t") for line in output.splitlines()]
        error = str(0x80_0000)
        faulty = [
            info
            for malformed, severity, info, *_ in rows
            if malformed or error in severity.split(",")
        ]
        self._machine.test.assertEqual(faulty, [])
        columns = list(zip(*rows))[len(verdicts) :]
        return [
            {int(value, 0) for cell in column for value in cell.split(",") if value}
            for column in columns
        ]
