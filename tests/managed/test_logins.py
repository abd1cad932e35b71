"""Signing in with tokens, on a real broker whose certificate is from a private authority."""

import asyncio
import os
import time

import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

import remit
from remit.projections.queries.views import Views
from remit.schemas.errors import RemitError
from remit.streams.checks import brokers
from remit.streams.checks.probe import probe
from remit.streams.kafka import clients, tokens, topics
from remit.streams.kafka.admin import Admin, TurnedAway
from remit.streams.kafka.tokens import NoToken, Token, Tokens
from remit.streams.settings import Settings
from tests.bank import Bank, bank_app
from tests.cluster import eventually, fresh_settings, running
from tests.managed.token_broker import AWS, CLIENT_SECRET, Provider, TokenKafka
from tests.operating.test_secured import refused
from tests.secured import SecuredRedis


@pytest.fixture(scope="module")
def provider():
    return Provider()


@pytest.fixture(scope="module")
def broker(provider, tmp_path_factory):
    kafka = TokenKafka(tmp_path_factory.mktemp("tokens") / "kafka", provider)
    with provider.serving(kafka.server_file):
        kafka.start()
        yield kafka
        kafka.kill()


@pytest.fixture
def on(broker, provider, tmp_path):
    """Call it with a mechanism, for settings that sign in so."""
    tokens._shared.cache_clear()
    provider.life_s, provider.granted, provider.is_down = 600, 0, False
    logins = {
        "OAUTHBEARER": {
            "kafka": broker.oauth,
            "kafka_token_url": provider.url,
            "kafka_username": "admin",
            "kafka_password": CLIENT_SECRET,
            "kafka_scope": "kafka",
            "kafka_extensions": "logicalCluster=lkc-1, identityPoolId=pool-1",
        },
        "AWS_MSK_IAM": {"kafka": broker.iam},
    }

    def settings_of(mechanism, **more):
        shared = {"redis_url": None, "kafka_mechanism": mechanism, "kafka_ca_file": broker.ca_file}
        return fresh_settings(home=tmp_path / "home", **shared | logins[mechanism] | more)

    return settings_of


@pytest.fixture
def aws(broker, monkeypatch):
    """Made-up credentials and no others, so that nothing is asked of AWS."""
    pytest.importorskip("aws_msk_iam_sasl_signer")
    if not broker.iam:
        pytest.skip("The stand-in for MSK's login needs javac.")
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    no_files = dict.fromkeys(
        ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"), os.devnull
    )
    for name, value in (AWS | no_files).items():
        monkeypatch.setenv(name, value)


async def refund(client, ticket):
    async with client.task(ticket, agent="support") as run:
        await run.step("refund").call("refund", order_id="A1", cents=5)


async def test_roles_and_clients_outlive_their_tokens(on, provider, tmp_path):
    provider.life_s, bank = 4, Bank()
    with SecuredRedis(tmp_path / "redis") as redis:
        settings = on("OAUTHBEARER", redis_url=redis.url, direct=False)
        roles = ("decider", "outbox", "projector")
        async with running(bank_app(bank), settings, roles) as client, Views(settings) as views:
            await refund(client, "first")
            all_expired_s = time.time() + provider.life_s
            await eventually(lambda: time.time() > all_expired_s)
            await refund(client, "second")
            await views.catch_up()
            assert await views.session("second")
    assert bank.amounts == [5, 5]


async def test_amazons_signer_signs_in_both_libraries(on, aws, monkeypatch):
    async with running(bank_app(bank := Bank()), on("AWS_MSK_IAM", direct=False)) as client:
        await refund(client, "ticket")
    assert bank.amounts == [5]

    tokens._shared.cache_clear()
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "another")
    await refused(on("AWS_MSK_IAM"), TurnedAway, "refused the AWS_MSK_IAM token")


def test_the_region_is_the_clusters_own_and_missing_credentials_are_named(on, aws, monkeypatch):
    hosted = on("AWS_MSK_IAM", kafka="b-1.shop.abc123.c2.kafka.us-east-2.amazonaws.com:9098")
    assert tokens._region(hosted) == "us-east-2"
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(NoToken, match="AWS credentials: none were found"):
        topics.create(on("AWS_MSK_IAM"))
    monkeypatch.delenv("AWS_REGION")
    with pytest.raises(RemitError, match="needs AWS_REGION"):
        topics.create(on("AWS_MSK_IAM"))


async def test_one_token_serves_every_client_and_a_file_may_hold_it(on, provider, tmp_path):
    (file := tmp_path / "token").write_text(provider.token() + "\n")
    from_file = on("OAUTHBEARER", kafka_token_url=None, kafka_token_file=file)
    for settings in (on("OAUTHBEARER"), from_file):
        topics.create(settings)
        async with remit.connect(settings):
            pass
    assert provider.granted == 1


async def test_a_wrong_secret_a_wrong_audience_and_a_provider_that_is_away_are_named(on, provider):
    said = await refused(
        on("OAUTHBEARER", kafka_password="mistyped"), NoToken, "refused the client"
    )
    assert "mistyped" not in said
    await refused(
        on("OAUTHBEARER", kafka_scope="mail"), TurnedAway, "refused the OAUTHBEARER token"
    )
    await refused(on("OAUTHBEARER", kafka_ca_file=None), NoToken, "certificate .* is not trusted")
    provider.is_down = True
    await refused(on("OAUTHBEARER"), NoToken, "status 503")


async def test_a_client_made_while_the_provider_is_away_signs_in_once_it_is_back(on, provider):
    provider.is_down = True
    admin = clients.admin(on("OAUTHBEARER"))
    provider.is_down = False
    assert await asyncio.wrap_future(admin.describe_cluster(request_timeout=60))


async def test_a_client_outlasts_a_source_that_is_slow_to_give_its_first_token(on, monkeypatch):
    granted = tokens._granted

    def slowly(*arguments):
        time.sleep(11)  # confluent-kafka's constructor waits for 10
        return granted(*arguments)

    monkeypatch.setattr(tokens, "_granted", slowly)
    admin = clients.admin(on("OAUTHBEARER"))
    assert await asyncio.wrap_future(admin.describe_cluster(request_timeout=60))


def test_a_token_serves_until_it_expires_while_its_source_is_away(monkeypatch):
    now, given = (
        [1000.0],
        [
            Token("first", 1100),
            NoToken("it is away."),
            NoToken("it is away."),
            Token("second", 1300),
        ],
    )

    def fetch():
        if isinstance(answer := given.pop(0), Exception):
            raise answer
        return answer

    monkeypatch.setattr(tokens, "time", type("Clock", (), {"time": lambda: now[0]}))
    source = Tokens(fetch, {})
    for now[0], left in (1000, 3), (1049, 3), (1050, 2):
        assert (source.current().value, len(given)) == ("first", left)
    now[0] = 1100
    with pytest.raises(NoToken, match="it is away"):
        source.current()
    now[0] = 1101
    assert source.current().value == "second"


@pytest.mark.parametrize(
    ("given", "says"),
    [
        ({}, "needs either"),
        ({"kafka_token_url": "https://localhost/token", "kafka_password": None}, "needs either"),
        ({"kafka_token_url": "http://login.invalid/token"}, "must look like https"),
        ({"kafka_token_file": "no-such-file"}, "cannot read REMIT_KAFKA_TOKEN_FILE"),
        ({"kafka_token_file": __file__}, "not a bearer token"),
        ({"kafka_token_file": "token", "kafka_extensions": "a b"}, "REMIT_KAFKA_EXTENSIONS"),
        ({"kafka_token_file": "token", "kafka_mechanism": "PLAIN"}, "MECHANISM=OAUTHBEARER"),
    ],
)
def test_a_mistake_in_the_settings_is_named(given, says):
    login = {"kafka_mechanism": "oauthbearer", "kafka_username": "a", "kafka_password": "b"}
    with pytest.raises(RemitError, match=says):
        tokens.tokens_for(Settings(**login | given)).current()


async def test_the_probe_finds_a_broker_that_does_not_verify_appends(on):
    """Here, since it needs a broker of its own."""
    settings = on("OAUTHBEARER")
    off = ConfigEntry(brokers.VERIFICATION, "false", incremental_operation=AlterConfigOpType.SET)
    admin, own = Admin(settings), ConfigResource("broker", "1", incremental_configs=[off])
    admin.client.incremental_alter_configs([own])[own].result()
    await eventually(lambda: admin.broker_configs()[1][brokers.VERIFICATION] == "false")
    [finding] = await asyncio.to_thread(probe, settings)
    assert (finding.level, "transaction that was not open" in finding.found) == ("fail", True)
