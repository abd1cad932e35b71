"""Kafka and Redis behind TLS and passwords, with a certificate authority made for the occasion."""

import ipaddress
import secrets
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
)
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from redis import RedisError

from remit.infra.folder import LOOPBACK, remembered_ports
from remit.infra.kafka import LocalKafka
from remit.infra.redis import LocalRedis
from remit.projections.engine import redis_clients
from remit.streams.settings import Settings

PEM = serialization.Encoding.PEM


class SecuredKafka(LocalKafka):
    """One broker with SASL over TLS at `secure_bootstrap`, and mutual TLS at `mutual_bootstrap`.

    "admin" may do anything, and each of `users` only what `allow` grants. `bootstrap` remains an
    open listener, which the broker uses to talk to itself.
    """

    def __init__(self, folder, users=()):
        super().__init__(folder)
        self.passwords = {user: secrets.token_hex(16) for user in ("admin", *users)}
        self.ca_file, self.server_file = make_certificates(self.folder)

    def _properties(self, node, addresses):
        ports = remembered_ports(self.folder, ["tls", "mutual"])
        self.secure_bootstrap = f"{LOOPBACK}:{ports['tls']}"
        self.mutual_bootstrap = f"{LOOPBACK}:{ports['mutual']}"
        properties = super()._properties(node, addresses)
        listeners = f"{properties['listeners']},SASL_SSL://{self.secure_bootstrap}"
        listeners += f",SSL://{self.mutual_bootstrap}"
        accounts = " ".join(f'user_{user}="{word}"' for user, word in self.passwords.items())
        return properties | {
            "listeners": listeners,
            "advertised.listeners": listeners,
            "listener.security.protocol.map": (
                "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL"
            ),
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": str(self.server_file),
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": str(self.ca_file),
            "listener.name.ssl.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": (
                "org.apache.kafka.common.security.scram.ScramLoginModule required;"
            ),
            "listener.name.sasl_ssl.plain.sasl.jaas.config": (
                f"org.apache.kafka.common.security.plain.PlainLoginModule required {accounts};"
            ),
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:admin;User:CN=localhost;User:ANONYMOUS",
        }

    def confluent_config(self, user):
        return {
            "bootstrap.servers": self.secure_bootstrap,
            "security.protocol": "SASL_SSL",
            "sasl.mechanism": "PLAIN",
            "sasl.username": user,
            "sasl.password": self.passwords[user],
            "ssl.ca.location": str(self.ca_file),
        }

    def login(self, user):
        """Remit's settings for this user."""
        return {
            "kafka": self.secure_bootstrap,
            "kafka_username": user,
            "kafka_password": self.passwords[user],
            "kafka_ca_file": self.ca_file,
        }

    def allow(self, grants):
        """Each is like `("worker", "READ", "TOPIC", "shop.")`. Returns once they apply."""
        prefixed, allowed = ResourcePatternType.PREFIXED, AclPermissionType.ALLOW
        rules = [
            (ResourceType[kind], prefix, prefixed, f"User:{user}", "*", AclOperation[may], allowed)
            for user, may, kind, prefix in grants
        ]
        admin = AdminClient(self.confluent_config("admin"))
        for created in admin.create_acls([AclBinding(*rule) for rule in rules]).values():
            created.result()
        self.brokers[0].process.wait_until(
            lambda: all(admin.describe_acls(AclBindingFilter(*rule)).result() for rule in rules)
        )


class SecuredRedis(LocalRedis):
    """Redis that speaks only TLS and wants a password. `url` carries the password and the CA."""

    def __init__(self, folder):
        super().__init__(folder)
        self.password = secrets.token_hex(16)
        self.ca_file, self.server_file = make_certificates(self.folder)

    @property
    def url(self):
        authority = f":{self.password}@{LOOPBACK}:{self.port}"
        return f"rediss://{authority}/0?ssl_ca_certs={quote(str(self.ca_file))}"

    def _serves(self):
        try:
            with redis_clients.connect(Settings(redis=self.url)) as client:
                return client.ping()
        except RedisError:
            return False

    def _options(self, port):
        return [
            *super()._options(0),
            *("--tls-port", str(port)),
            *("--tls-cert-file", str(self.server_file)),
            *("--tls-key-file", str(self.server_file)),
            *("--tls-auth-clients", "no"),
            *("--requirepass", self.password),
        ]


def make_certificates(folder):
    """Write a new CA's certificate, and a key and certificate for loopback. Return both files.

    Like many a private CA's, they have no key usage and no key identifiers.
    """
    ca_key, server_key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    ca_name = x509.Name.from_rfc4514_string("CN=Remit test CA")
    now = datetime.now(UTC)

    def draft(name, key):
        return (
            x509.CertificateBuilder()
            .issuer_name(ca_name)
            .subject_name(name)
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - timedelta(hours=1))
            .not_valid_after(now + timedelta(days=1))
        )

    ca = (
        draft(ca_name, ca_key)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), True)
        .sign(ca_key, hashes.SHA256())
    )
    loopback = [x509.IPAddress(ipaddress.ip_address(LOOPBACK)), x509.DNSName("localhost")]
    server = (
        draft(x509.Name.from_rfc4514_string("CN=localhost"), server_key)
        .add_extension(x509.SubjectAlternativeName(loopback), False)
        .sign(ca_key, hashes.SHA256())
    )
    private = server_key.private_bytes(
        PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "ca.pem").write_bytes(ca.public_bytes(PEM))
    (folder / "server.pem").write_bytes(private + server.public_bytes(PEM))
    return folder / "ca.pem", folder / "server.pem"
