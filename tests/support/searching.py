"""The search worker's own object, run in the test's process, so that LanceDB is imported once and not for each test."""

from jace.agent_core.features.code_index.sources import Project


class Searcher:
    def __init__(self, config):
        from jace.agent_core.features.code_index.search.service import Service

        self.project = Project(config, config.root)
        self._service = Service(self.project)

    def index(self, under=""):
        return self._service.index(lambda _: None, under, True)

    def search(self, query, most=10):
        return self._service.search(lambda _: None, query, most)

    def paths(self, query):
        return [hit.path for hit in self.search(query).hits]
