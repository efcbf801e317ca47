"""The Feast compute engine that makes the stock `feast materialize` a true refresh."""

from typing import Any

from feast.infra.common.materialization_job import MaterializationJobStatus, MaterializationTask
from feast.infra.compute_engines.local.compute import LocalComputeEngine, LocalComputeEngineConfig
from feast.infra.compute_engines.local.job import LocalMaterializationJob
from feast.infra.registry.base_registry import BaseRegistry

from fraudline_featurestore.feast_repo.definitions import LIVE_VIEWS, PROFILE_VIEWS
from fraudline_featurestore.feast_repo.repository import workspace_of
from fraudline_featurestore.kernels.calendar import clock, micros
from fraudline_featurestore.offline.refresh import refresh
from fraudline_featurestore.store.nodes import NODE_VIEW
from fraudline_scoring.node_states import refresh_releases

ENGINE = f"{__name__}.RefreshEngine"


class RefreshEngineConfig(LocalComputeEngineConfig):
    type: str = ENGINE  # type: ignore[assignment]


class RefreshEngine(LocalComputeEngine):
    """Views that users add are materialized by Feast's local engine."""

    def _materialize_one(
        self, registry: BaseRegistry, task: MaterializationTask, **kwargs: Any
    ) -> LocalMaterializationJob:
        view = task.feature_view.name
        # The start is of no use: the store knows what it lacks, and Feast's own record of the
        # last end may lie in the future. Live views are committed with their events.
        if view in PROFILE_VIEWS:
            refresh(
                workspace_of(self.repo_config), PROFILE_VIEWS[view], micros(task.end_time), clock()
            )
        elif view == NODE_VIEW:
            refresh_releases(workspace_of(self.repo_config), micros(task.end_time), clock())
        elif view not in LIVE_VIEWS:
            return super()._materialize_one(registry, task, **kwargs)
        return LocalMaterializationJob(job_id=view, status=MaterializationJobStatus.SUCCEEDED)
