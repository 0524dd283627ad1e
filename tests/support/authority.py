"""An RFC 3161 authority on loopback: `openssl ts` behind a small HTTP server."""

import subprocess
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Lock, Thread

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric import ec

_CONFIG = """
[tsa]
default_tsa = test
[test]
serial = serial
signer_cert = tsa.pem
signer_key = tsa.key
signer_digest = sha256
default_policy = 1.2.3.4
digests = sha256
ess_cert_id_alg = sha256
"""


def _certificate(name, key, issuer_key, extension):
    def named(text):
        return x509.Name.from_rfc4514_string(f"CN={text}")

    now, day = datetime.now(UTC), timedelta(days=1)
    builder = x509.CertificateBuilder(
        named("root"),
        named(name),
        key.public_key(),
        x509.random_serial_number(),
        now - day,
        now + day,
    )
    signed = builder.add_extension(extension, critical=True).sign(issuer_key, hashes.SHA256())
    return signed.public_bytes(pem.Encoding.PEM)


class LocalAuthority:
    """`answer` replaces its answers. While `open` is clear, requests hang."""

    def __init__(self, folder):
        folder.mkdir()
        self._folder, self.ca = folder, folder / "ca.pem"
        self.answer, self.open, self.asked, self._lock = None, Event(), Event(), Lock()
        self.open.set()
        root, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
        stamping = x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.TIME_STAMPING])
        self.ca.write_bytes(_certificate("root", root, root, x509.BasicConstraints(True, None)))
        (folder / "tsa.pem").write_bytes(_certificate("stamps", key, root, stamping))
        private = key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
        (folder / "tsa.key").write_bytes(private)
        (folder / "config").write_text(_CONFIG)
        (folder / "serial").write_text("01\n")

    def _reply(self, query):
        self.asked.set()
        self.open.wait()
        command = ["openssl", "ts", "-reply", "-config", "config", "-queryfile", "query"]
        with self._lock:
            (self._folder / "query").write_bytes(query)
            done = subprocess.run(command, cwd=self._folder, capture_output=True, check=True)
        return self.answer or done.stdout

    def __enter__(self):
        reply = self._reply

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = reply(self.rfile.read(int(self.headers["Content-Length"])))
                self.send_response(200)
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/"
        Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.open.set()
        self._server.shutdown()
        self._server.server_close()
