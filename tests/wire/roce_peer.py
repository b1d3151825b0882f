"""One end of an RC connection, made by hand from the specification so that it can be wrong."""

import socket
import struct
import zlib
from typing import NamedTuple

import network
import programs

PORT = 4791
SEND_ONLY, WRITE_ONLY, READ_RESPONSE_ONLY, ACKNOWLEDGE = 0x04, 0x0A, 0x10, 0x11
UD_SEND_ONLY, CNP = 0x64, 0x81
IP_MTU_DISCOVER, IP_PMTUDISC_DO = 10, 2


def icrc(packet, source, destination):
    """For IPv4 with identification 0 and "don't fragment". Each end is (address, port)."""
    length = 8 + len(packet) + 4
    ip = struct.pack("!BBHHHBBH", 0x45, 0xFF, 20 + length, 0, 0x4000, 0xFF, 17, 0xFFFF)
    ip += socket.inet_aton(source[0]) + socket.inet_aton(destination[0])
    udp = struct.pack("!HHHH", source[1], destination[1], length, 0xFFFF)
    covered = b"\xff" * 8 + ip + udp + packet[:4] + b"\xff" + packet[5:]
    return zlib.crc32(covered).to_bytes(4, "little")


class Packet(NamedTuple):
    opcode: int
    qp: int
    psn: int
    rest: bytes
    ecn: int


class Peer:
    """The client of `ibv_rc_pingpong -s 8 -n 1` on `server`."""

    QP = 0x123
    PSN = 0x456

    def __init__(self, machine, server):
        self._machine = machine
        self._target = (server.ipv4, PORT)
        self.socket = self.bind(machine.ipv4)
        gid = server.gid_index(server.ipv4)
        self.program = server.serve(
            "ibv_rc_pingpong", "-g", gid, "-s", 8, "-n", 1, port=programs.PORT
        )
        (stream,) = machine.sockets(socket.AF_INET, socket.SOCK_STREAM)
        stream.connect((server.ipv4, programs.PORT))
        own = f"0000:{self.QP:06x}:{self.PSN:06x}:{network.gid_of(machine.ipv4).hex()}\0"
        stream.sendall(own.encode())
        answer = stream.makefile("rb").read(len(own))
        self.server_qp, self.server_psn = (int(field, 16) for field in answer.split(b":")[1:3])
        stream.sendall(b"done\0")

    def bind(self, address):
        (made,) = self._machine.sockets(socket.AF_INET, socket.SOCK_DGRAM)
        made.setsockopt(socket.SOL_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO)
        made.setsockopt(socket.SOL_IP, socket.IP_RECVTOS, 1)
        made.bind((address, PORT))
        return made

    def packet(
        self, opcode=SEND_ONLY, rest=b"8 bytes.", *, qp=None, psn=PSN, flags=0x40, pkey=0xFFFF
    ):
        """All but the ICRC. By default it is the SEND that the server waits for."""
        qp = self.server_qp if qp is None else qp
        return struct.pack("!BBHII", opcode, flags, pkey, qp, 1 << 31 | psn & 0xFF_FFFF) + rest

    def sealed(self, packet, sender=None, target=None):
        return packet + icrc(packet, (sender or self.socket).getsockname(), target or self._target)

    def send_bytes(self, datagram):
        self.socket.sendto(datagram, self._target)

    def send(self, packet, sender=None, target=None):
        (sender or self.socket).sendto(self.sealed(packet, sender, target), target or self._target)

    def receive(self, opcode):
        """The next packet with this opcode."""
        while True:
            datagram, [(_, _, tos)], _, _ = self.socket.recvmsg(1 << 16, 64)
            if datagram[0] == opcode:
                _, qp, psn = struct.unpack_from("!III", datagram)
                return Packet(opcode, qp & 0xFF_FFFF, psn & 0xFF_FFFF, datagram[12:-4], tos[0] & 3)

    def finish(self):
        """Plays the one exchange that the server wants, and returns the server's SEND."""
        self.send(self.packet())
        answer = self.receive(SEND_ONLY)
        self.send(self.packet(ACKNOWLEDGE, b"\x1f\0\0\1", psn=answer.psn))
        self.program.finish()
        return answer
