from redis import Redis

ROLES = ("decider", "outbox", "projector")


def flush(settings):
    """What FLUSHALL does to one namespace."""
    with Redis.from_url(settings.redis_url) as redis:
        if keys := redis.keys(f"remit:{{{settings.namespace}}}:*"):
            redis.unlink(*keys)


async def digests(views, slot="active"):
    builds = {status.name: getattr(status, slot) for status in await views.status()}
    return {name: build.digest for name, build in builds.items() if build}
