"""Feast's file registry, made safe to read while `feast materialize` runs or after it is killed."""

from uuid import uuid4

from feast.feature_view import FeatureViewState
from feast.infra.registry.file import FileRegistryStore
from feast.protos.feast.core.Registry_pb2 import Registry

from fraudline_featurestore.durable import replacing


class AtomicRegistryStore(FileRegistryStore):
    """The stock store truncates the file before it writes, and marks views as unreadable."""

    def update_registry_proto(self, registry_proto: Registry) -> None:
        stored = Registry()
        stored.CopyFrom(registry_proto)
        for view in stored.feature_views:
            if view.meta.state == FeatureViewState.MATERIALIZING.to_proto():
                view.meta.state = FeatureViewState.AVAILABLE_ONLINE.to_proto()
        stored.version_id = str(uuid4())
        stored.last_updated.GetCurrentTime()
        self._filepath.parent.mkdir(exist_ok=True)
        with replacing(self._filepath) as draft:
            draft.write_bytes(stored.SerializeToString())
