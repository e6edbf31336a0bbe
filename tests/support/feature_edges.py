"""The import-linter contract that holds which feature may import which. pyproject.toml lists the edges."""

from importlinter import Contract, ContractCheck, fields, output


class FeatureEdges(Contract):
    """A feature imports exactly the features on its line. Those must have an earlier line, so there is no cycle."""

    package = fields.StringField()
    edges = fields.ListField(subfield=fields.StringField())

    def check(self, graph, verbose, **_):
        problems, declared = [], {}
        for line in self.edges:
            feature, _, imported = line.partition(":")
            declared[feature] = set(imported.split())
            problems += [f"{name} must be listed above {feature}." for name in declared[feature] - declared.keys()]
        features = {module.rpartition(".")[2] for module in graph.find_children(self.package)}
        for feature in sorted(features):
            actual = {other for other in features - {feature} if self._imports(graph, feature, other)}
            listed = declared.get(feature, set())
            problems += [f"{feature} imports {name}. Use a hook, or list that edge." for name in actual - listed]
            problems += [f"{feature} does not import {name}. Take that edge off." for name in listed - actual]
        return ContractCheck(kept=not problems, metadata={"problems": problems})

    def render_broken_contract(self, check):
        for problem in check.metadata["problems"]:
            output.print_error(problem)

    def _imports(self, graph, importer, imported):
        return graph.direct_import_exists(
            importer=f"{self.package}.{importer}", imported=f"{self.package}.{imported}", as_packages=True
        )
