from remit.streams.link.router import Router
from tests.bank import Bank, bank_app
from tests.cluster import eventually, running, serving


async def test_the_service_is_sent_no_decision_that_nobody_listens_for(settings, monkeypatch):
    app, routers, heard, listen = bank_app(Bank()), [], [], Router.listen

    def noting(self, listener):
        routers.append(self)
        listen(self, listener)

    async with running(app, settings) as client:
        await eventually(lambda: client.link.bus.has_every_route)
        monkeypatch.setattr(Router, "listen", noting)
        async with serving(app, settings, "http"):
            (service,) = routers
            await eventually(lambda: service.has_every_route)
            listen(service, heard.append)
            service._kafka.listen(heard.append)
            async with client.task("unwatched", agent="support") as run:
                await run.step("refund").call("refund", order_id="A1", cents=5)
            await client.human("lead").halt()  # the service watches for changes of rules
            await eventually(lambda: heard)
            reader = service._kafka._reader
            assert reader.paused() == reader.assignment()
            # Now, since a service that stops loses its routes first, and falls back on the topic.
            assert {record.key for record in heard} == {b"_partition/0"}
