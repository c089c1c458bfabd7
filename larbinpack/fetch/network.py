"""The parts that every request passes, whoever made it."""

from larbinpack.extract.pool import Readers
from larbinpack.fetch.connectivity import Connectivity
from larbinpack.fetch.denials import Denials
from larbinpack.fetch.dispatch import Dispatcher
from larbinpack.fetch.fetcher import Fetcher
from larbinpack.fetch.politeness import Politeness
from larbinpack.fetch.project import Downloader
from larbinpack.fetch.robots import Robots
from larbinpack.fetch.session import Session
from larbinpack.fetch.side_requests import SideRequests
from larbinpack.job.job import Job
from larbinpack.net.client import Client
from larbinpack.net.dns import Resolver


class Network:
    def __init__(
        self, job: Job, project: Downloader, resolver: Resolver, client: Client, session: Session
    ) -> None:
        self.resolver, self.client, self.session = resolver, client, session
        self.readers, self.denials = Readers(job.options.readers), Denials(job.options, job.tables)
        self.connectivity = Connectivity(job.options, job.supervisor, lambda host: self.fetcher.probe(host))
        self.politeness = Politeness(job, resolver, self.connectivity)
        self.fetcher: Fetcher = Fetcher(job, project, client, self.politeness)
        self.robots = Robots(job, project, self.fetcher, self.politeness, self.readers, session)
        self.dispatcher = Dispatcher(job, project, self.politeness, self.robots)
        self.side_requests = SideRequests(job.options, self.robots, self.fetcher, session, self.denials)

    async def close(self) -> None:
        self.politeness.close()
        self.client.close()
        self.readers.close()
        await self.resolver.close()
