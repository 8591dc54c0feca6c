"""A cluster whose database has a replica that can lag and be promoted."""

from contextlib import ExitStack, closing, contextmanager

from highway_engine.devtools.drill.postgres import Postgres, Replica
from highway_engine.devtools.drill.proxy import Proxy
from tests.rig import eventually
from tests.rig.cluster import Cluster


class ReplicatedCluster(Cluster):
    def __init__(self, resources, folder):
        self._resources = resources
        self.primary = resources.enter_context(Postgres(folder / "primary"))
        self.replica = resources.enter_context(Replica(self.primary, folder / "replica"))
        self.proxies = []
        super().__init__(self.new_proxy().url, folder)

    def new_proxy(self):
        """A way to the database for one process, which a test can cut."""
        self.proxies.append(self._resources.enter_context(closing(Proxy(self.primary.url))))
        return self.proxies[-1]

    def fail_over(self):
        """All that was committed since `replica.lag()` is lost."""
        self.replica.take_over()
        for proxy in self.proxies:
            proxy.move_to(self.replica.url)
        with self.api() as api:
            eventually(lambda: api.get("/workflows").is_success)


@contextmanager
def replicated_cluster(folder, env=None):
    with ExitStack() as resources, closing(ReplicatedCluster(resources, folder)) as cluster:
        cluster.env |= env or {}
        yield cluster
