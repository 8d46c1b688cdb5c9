"""A web server on this computer that sends ranges of files, and misbehaves on request."""

import re
import threading
import zlib
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Ranges(BaseHTTPRequestHandler):
    """`server.fault(handler)` may give a status, "drop" for no reply, or "cut" for half of one."""

    def do_GET(self):
        server = self.server
        server.requests.append(self.path)
        fault = server.fault(self)
        if fault == "drop":
            return
        file = server.folder / self.path.partition("?")[0].rpartition("/")[2]
        content = file.read_bytes() if file.is_file() else b""
        version = server.version(content)
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        body = content[int(wanted[1]) : int(wanted[2]) + 1] if wanted else content
        status = fault if isinstance(fault, int) else 404 if not content else 206 if wanted else 200
        if status < 300 and server.heeds_conditions:
            status = status if self.headers["If-Match"] in (None, version["ETag"]) else 412
        self.send_response(status)
        if status == 206:
            end = int(wanted[1]) + len(body) - 1
            self.send_header("Content-Range", f"bytes {wanted[1]}-{end}/{len(content)}")
        body, version = (body, version) if status < 300 else (b"", {})
        for key, value in {"Content-Length": len(body), **version}.items():
            self.send_header(key, value)
        with suppress(ConnectionError):
            self.end_headers()
            if self.command == "GET":
                server.sent += len(body)
                self.wfile.write(body[: len(body) // 2] if fault == "cut" else body)

    def do_HEAD(self):
        self.do_GET()

    def log_message(self, *_):
        pass


@contextmanager
def serving(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), Ranges) as server:
        server.folder, server.requests, server.sent = folder, [], 0
        server.fault, server.heeds_conditions = lambda request: None, True
        server.version = lambda content: {"ETag": f'"{zlib.crc32(content)}"'}
        server.host = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def only_this_server(server):
    """The environment in which S3, and any search for the machine's role, come to this server."""
    return {
        "AWS_S3_ENDPOINT": server.host,
        "AWS_HTTPS": "NO",
        "AWS_VIRTUAL_HOSTING": "FALSE",
        "AWS_EC2_METADATA_DISABLED": "true",
        "CPL_AWS_AUTODETECT_EC2": "YES",
        "CPL_AWS_EC2_API_ROOT_URL": f"http://{server.host}",
        "CPL_AWS_STS_ROOT_URL": f"http://{server.host}",
        "no_proxy": "127.0.0.1",
    }
