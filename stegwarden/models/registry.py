"""The models that a policy names. None is loaded until it is asked something."""

from typing import Protocol

from stegwarden.models.interface import Checker, Filler, Model
from stegwarden.models.local import Worker, WorkerModel
from stegwarden.policies.keys import read_key
from stegwarden.policies.schema import PROVIDER, ModelServer, ModelSettings


class _CheckingModel(Model, Checker, Protocol): ...


class _FillingModel(Model, Filler, Protocol): ...


class ModelRegistry:
    """Opens the model for each job in a policy's `models`, and closes them together."""

    def __init__(self, models: ModelSettings) -> None:
        self.worker = Worker(models.timeout)
        self.paraphraser = self._open(models.paraphraser, background=False)
        self.sentinel = self._open(models.sentinel, background=True)
        self.checker = self._checker(models.checker)
        self.synonyms = self._filler(models.synonyms)
        self.meter = WorkerModel(Worker(models.timeout), models.meter, "scoring") if models.meter else None
        """In a process of its own: a budget's replies are priced in turn, and must not wait on rewrites."""
        screening = Worker(models.timeout)  # Likewise, since every reply waits on its detectors.
        self.likelihood = WorkerModel(screening, models.likelihood, "likelihood")
        self.replay = WorkerModel(screening, models.replay, "replay") if models.replay else None

    def _open(self, spec: str | ModelServer, background: bool) -> Model:
        if isinstance(spec, str) and spec.startswith(PROVIDER):
            from stegwarden.models.provider import ProviderModel

            return ProviderModel(spec.removeprefix(PROVIDER), self.worker.timeout)
        if isinstance(spec, str):
            return WorkerModel(self.worker, spec, background=background)
        from stegwarden.models.server import ServerModel

        return ServerModel(*self._address(spec))

    def _checker(self, spec: str | ModelServer) -> _CheckingModel:
        if isinstance(spec, str):
            return WorkerModel(self.worker, spec, "entailment")
        from stegwarden.models.server_classifiers import ServerChecker

        return ServerChecker(*self._address(spec))

    def _filler(self, spec: str | ModelServer) -> _FillingModel:
        if isinstance(spec, str):
            return WorkerModel(self.worker, spec, "masked")
        from stegwarden.models.server_classifiers import ServerFiller

        return ServerFiller(*self._address(spec))

    def _address(self, spec: ModelServer) -> tuple[str, str, str | None, float]:
        return spec.url, spec.model, read_key(spec.key_env) if spec.key_env else None, self.worker.timeout

    async def close(self) -> None:
        for model in (self.paraphraser, self.sentinel, self.checker, self.synonyms, self.likelihood):
            await model.close()
        if self.meter:
            await self.meter.close()
