"""A real broker that takes only tokens, and an identity provider to grant them."""

import base64
import json
import shutil
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, quote_plus

import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from remit.infra import broker
from remit.infra.folder import LOOPBACK, remembered_ports
from remit.infra.jars import kafka_jars
from tests.secured import SecuredKafka

AWS = {
    "AWS_ACCESS_KEY_ID": "made-up",
    "AWS_SECRET_ACCESS_KEY": "made-up-secret",
    "AWS_REGION": "eu-west-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}
CLIENT_SECRET = "a secret: with+marks"
_OAUTH = "org.apache.kafka.common.security.oauthbearer"


def _unpadded(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


class Provider(ThreadingHTTPServer):
    """Grants signed JWTs to the client `admin`. The scope asked for becomes their audience."""

    def __init__(self):
        super().__init__((LOOPBACK, 0), _Granting)
        self.key = rsa.generate_private_key(65537, 2048)
        self.url = f"https://{LOOPBACK}:{self.server_port}/token"
        self.life_s, self.granted, self.is_down = 600, 0, False

    def jwks(self):
        modulus = _unpadded(self.key.public_key().public_numbers().n.to_bytes(256))
        return json.dumps({"keys": [{"kty": "RSA", "kid": "1", "n": modulus, "e": "AQAB"}]})

    def token(self, audience="kafka"):
        now = int(time.time())
        claims = {
            "iss": "provider",
            "sub": "admin",
            "aud": audience,
            "iat": now,
            "exp": now + self.life_s,
        }
        parts = {"alg": "RS256", "kid": "1"}, claims
        signed = ".".join(_unpadded(json.dumps(part).encode()) for part in parts)
        signature = self.key.sign(signed.encode(), padding.PKCS1v15(), hashes.SHA256())
        return f"{signed}.{_unpadded(signature)}"

    @contextmanager
    def serving(self, certificate):
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(certificate)
        self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=[0.05]).start()
        with self:
            try:
                yield
            finally:
                self.shutdown()


class _Granting(BaseHTTPRequestHandler):
    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["content-length"])).decode())
        login = base64.b64decode(self.headers["authorization"].removeprefix("Basic ")).decode()
        status, answer = 401, {"error": "invalid_client"}
        if self.server.is_down:
            status = 503
        elif login == f"admin:{quote_plus(CLIENT_SECRET)}" and form["grant_type"] == [
            "client_credentials"
        ]:
            self.server.granted += 1
            status, answer = 200, {"access_token": self.server.token(*form["scope"])}
        body = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class TokenKafka(SecuredKafka):
    """Kafka's own validator checks JWTs at `oauth`, and drops a connection when its token expires.

    IamLogin.java checks AWS signatures at `iam`, which is None without a Java compiler.
    """

    def __init__(self, folder, provider):
        super().__init__(folder)
        self._jwks = self.folder / "jwks.json"
        self._jwks.write_text(provider.jwks())
        self.oauth, iam = (
            f"{LOOPBACK}:{it}"
            for it in remembered_ports(self.folder / "..", ["oauth", "iam"]).values()
        )
        self.iam = iam if shutil.which("javac") else None

    def _launch(self):
        with pytest.MonkeyPatch.context() as patch:
            allowed = f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={self._jwks.as_uri()}"
            patch.setattr(broker, "_JVM_OPTIONS", (*broker._JVM_OPTIONS, allowed))
            if self.iam:
                jars = self._jars_with_iam_login()
                patch.setattr(broker, "kafka_jars", lambda: jars)
            super()._launch()

    def _jars_with_iam_login(self):
        (jars := self.folder / "jars").mkdir()
        for jar in kafka_jars().glob("*.jar"):
            (jars / jar.name).symlink_to(jar)
        source, classes = Path(__file__).with_name("IamLogin.java"), self.folder / "classes"
        clients = next(jars.glob("kafka-clients-*"))
        subprocess.run(
            ["javac", "-J-XX:TieredStopAtLevel=1", "-cp", clients, "-d", classes, source],
            check=True,
        )
        Path(shutil.make_archive(classes, "zip", classes)).rename(jars / "iam-login.jar")
        return jars

    def _properties(self, node, addresses):
        properties = super()._properties(node, addresses)
        account = f'region="{AWS["AWS_REGION"]}" secret="{AWS["AWS_SECRET_ACCESS_KEY"]}"'
        for name, address, handler in (
            ("oauth", self.oauth, f"{_OAUTH}.OAuthBearerValidatorCallbackHandler"),
            ("iam", self.iam, "IamLogin"),
        ):
            if address:
                for listeners in ("listeners", "advertised.listeners"):
                    properties[listeners] += f",{name.upper()}://{address}"
                properties["listener.security.protocol.map"] += f",{name.upper()}:SASL_SSL"
                own = f"listener.name.{name}"
                properties |= {
                    f"{own}.sasl.enabled.mechanisms": "OAUTHBEARER",
                    f"{own}.oauthbearer.sasl.server.callback.handler.class": handler,
                    f"{own}.oauthbearer.connections.max.reauth.ms": "3600000",
                    f"{own}.oauthbearer.sasl.jaas.config": (
                        f"{_OAUTH}.OAuthBearerLoginModule required {account} "
                        'unsecuredLoginStringClaim_sub="broker";'
                    ),
                }
        return properties | {
            "sasl.oauthbearer.jwks.endpoint.url": self._jwks.as_uri(),
            "sasl.oauthbearer.expected.audience": "kafka",
            "sasl.oauthbearer.expected.issuer": "provider",
            "sasl.oauthbearer.clock.skew.seconds": "0",
            "compression.type": "lz4",
        }
