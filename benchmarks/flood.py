"""Open-loop gRPC load from ready-made HTTP/2 frames.

grpcio's client costs as much as the server that it should overload, and its own queue would be
timed as the server's.
"""

import select
import socket
import struct
from time import perf_counter

import numpy as np

_DATA, _HEADERS, _RESET, _SETTINGS, _PING, _GOAWAY, _WINDOW = 0, 1, 3, 4, 6, 7, 8
_ACK = _END_STREAM = 1
_END_HEADERS = 4
_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_FIRST_WINDOW = 65_535


def frame(kind, flags, stream, payload=b""):
    return len(payload).to_bytes(3) + struct.pack(">BBI", kind, flags, stream) + payload


def header_block(method):
    fields = {
        ":method": "POST",
        ":scheme": "http",
        ":path": f"/fraudline.v1.Scoring/{method}",
        ":authority": "localhost",
        "content-type": "application/grpc",
        "te": "trailers",
    }
    return b"".join(
        b"\0%c%b%c%b" % (len(k), k.encode(), len(v), v.encode()) for k, v in fields.items()
    )


def flood(address, method, requests, rate):
    """Each call's seconds from when it was due, or NaN if it failed, and how many of those the
    gateway shed itself. Requests are under 16 KB."""
    block, calls = header_block(method), []
    for number, request in enumerate(requests):
        message, stream = (
            struct.pack(">BI", 0, request.ByteSize()) + request.SerializeToString(),
            2 * number + 1,
        )
        head = frame(_HEADERS, _END_HEADERS, stream, block)
        calls.append((len(message), head + frame(_DATA, _END_STREAM, stream, message)))
    seconds, ended, shed = np.full(len(calls), np.nan), set(), 0
    host, _, port = address.rpartition(":")
    with socket.create_connection((host, int(port))) as link:
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        link.sendall(_PREFACE + frame(_SETTINGS, 0, 0) + frame(_WINDOW, 0, 0, (2**30).to_bytes(4)))
        window, sent, heard, start = _FIRST_WINDOW, 0, bytearray(), perf_counter() + 0.1
        while len(ended) < len(calls):
            due, out = min(len(calls), (perf_counter() - start) * rate), []
            while sent < due and calls[sent][0] <= window:
                window -= calls[sent][0]
                out.append(calls[sent][1])
                sent += 1
            link.sendall(b"".join(out))
            if select.select([link], [], [], 0.001)[0]:
                heard += link.recv(1 << 20)
            while len(heard) >= 9 and len(heard) >= (end := 9 + int.from_bytes(heard[:3])):
                (kind, flags, stream), payload = struct.unpack(">BBI", heard[3:9]), heard[9:end]
                del heard[:end]
                assert kind != _GOAWAY, payload
                if kind == _DATA and payload:
                    seconds[stream // 2] = perf_counter() - start - stream // 2 / rate
                elif kind == _RESET or (kind == _HEADERS and flags & _END_STREAM):
                    ended.add(stream)
                    shed += b"overloaded" in payload
                elif kind == _WINDOW and not stream:
                    window += int.from_bytes(payload)
                elif kind in (_SETTINGS, _PING) and not flags & _ACK:
                    link.sendall(frame(kind, _ACK, 0, payload * (kind == _PING)))
    return seconds, shed
