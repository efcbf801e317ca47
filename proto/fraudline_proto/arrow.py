"""Record batches as Backfill carries them: each message is a whole Arrow IPC stream."""

import pyarrow as pa


def to_stream(batch: pa.RecordBatch) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as stream:
        stream.write(batch)
    content: bytes = sink.getvalue().to_pybytes()
    return content


def from_stream(content: bytes) -> pa.Table:
    return pa.ipc.open_stream(content).read_all()
