"""A network camera on loopback: MJPEG and MP4 over HTTP, and H.264 over RTSP, behind a password."""

import base64
import io
import itertools
import socketserver
import struct
import threading
import time
from contextlib import contextmanager, suppress
from http.client import parse_headers

import av
import cv2

PASSWORD = "s3cr3t"
RATE_HZ = 25
_AUTHORIZATION = "Basic " + base64.b64encode(f"lab:{PASSWORD}".encode()).decode()
_PAGE = b'<html><img src="/live"></html>'
_SDP = (
    "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=camera\r\nt=0 0\r\nm=video 0 RTP/AVP 96\r\n"
    "a=rtpmap:96 H264/90000\r\na=fmtp:96 packetization-mode=1\r\na=control:video\r\n"
)


class NetworkCamera(socketserver.ThreadingTCPServer):
    """Clear `flowing` to hold frames back: they follow in a burst once it is set again."""

    daemon_threads = True

    def __init__(self, picture):
        """`picture` gives the BGR frame of an index."""
        super().__init__(("127.0.0.1", 0), _Connection)
        self.picture = picture
        self.flowing = threading.Event()
        self.flowing.set()
        self.drops = 0

    def url(self, scheme, password=PASSWORD, path="live"):
        return f"{scheme}://lab:{password}@127.0.0.1:{self.server_address[1]}/{path}"

    def drop(self):
        self.drops += 1


@contextmanager
def network_camera(picture):
    with NetworkCamera(picture) as camera:
        threading.Thread(target=camera.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield camera
        finally:
            camera.drop()
            camera.flowing.set()
            camera.shutdown()


class _Connection(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            while request := self.rfile.readline().decode().split():
                method, path, self._protocol = request
                self._headers = parse_headers(self.rfile)
                if self._headers["Authorization"] != _AUTHORIZATION:
                    self._reply('WWW-Authenticate: Basic realm="camera"', status="401 Unauthorized")
                elif path.endswith(".html"):
                    return self._reply(f"Content-Length: {len(_PAGE)}", body=_PAGE)
                elif path.endswith(".mp4"):
                    return self._send_mp4(is_live=path == "/live.mp4")
                elif method == "GET":
                    return self._send_snapshot() if path.endswith(".jpg") else self._send_mjpeg()
                elif method == "PLAY":
                    return self._send_h264()
                elif method == "DESCRIBE":
                    self._reply(f"Content-Length: {len(_SDP)}", body=_SDP.encode())
                else:
                    self._reply("Session: 1", "Transport: RTP/AVP/TCP;unicast;interleaved=0-1")

    def _reply(self, *headers, status="200 OK", body=b""):
        lines = f"{self._protocol} {status}", f"CSeq: {self._headers['CSeq']}", *headers, "", ""
        self.wfile.write("\r\n".join(lines).encode() + body)

    def _pictures(self):
        start, drops = time.monotonic(), self.server.drops
        for index in itertools.count():
            time.sleep(max(0, start + index / RATE_HZ - time.monotonic()))
            self.server.flowing.wait()
            if self.server.drops != drops:
                return
            yield index, self.server.picture(index)

    def _send_snapshot(self):
        jpeg = cv2.imencode(".jpg", self.server.picture(0))[1].tobytes()
        self._reply("Content-Type: image/jpeg", f"Content-Length: {len(jpeg)}", body=jpeg)

    def _send_mjpeg(self):
        self._reply("Content-Type: multipart/x-mixed-replace; boundary=frame")
        for _, picture in self._pictures():
            jpeg = cv2.imencode(".jpg", picture)[1].tobytes()
            head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
            self.wfile.write(head.encode() + jpeg + b"\r\n")

    def _send_mp4(self, is_live):
        """In fragments as it is filmed, or as a finished file. Neither states its length."""
        self._reply("Content-Type: video/mp4")
        file = io.BytesIO()
        flags = "frag_every_frame+empty_moov" if is_live else "frag_keyframe"
        with av.open(file, "w", "mp4", {"movflags": flags, "flush_packets": "1"}) as container:
            stream = container.add_stream("mpeg4", RATE_HZ)
            stream.height, stream.width = self.server.picture(0).shape[:2]
            for _, picture in itertools.islice(self._pictures(), None if is_live else 3):
                sent = file.tell()
                container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "bgr24")))
                if is_live:
                    self.wfile.write(file.getvalue()[sent:])
        if not is_live:
            self.wfile.write(file.getvalue())

    def _send_h264(self):
        self._reply("Session: 1")
        encoder = av.CodecContext.create("libx264", "w")
        encoder.height, encoder.width = self.server.picture(0).shape[:2]
        encoder.pix_fmt, encoder.thread_count = "yuv420p", 1
        # Each slice fits one RTP packet, so none needs to be fragmented.
        encoder.options = {"tune": "zerolatency", "preset": "ultrafast", "slice-max-size": "1400"}
        sequence = itertools.count()
        for index, picture in self._pictures():
            (packet,) = encoder.encode(av.VideoFrame.from_ndarray(picture, "bgr24"))
            units = [unit.rstrip(b"\0") for unit in bytes(packet).split(b"\0\0\1")[1:]]
            for unit in units:
                kind = 96 | 128 * (unit is units[-1])
                stamp = index * 90000 // RATE_HZ
                rtp = struct.pack(">BBHII", 0x80, kind, next(sequence) % 2**16, stamp, 1) + unit
                self.wfile.write(struct.pack(">cBH", b"$", 0, len(rtp)) + rtp)
