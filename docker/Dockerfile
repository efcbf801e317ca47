# The gateway. Build from the repository's root: docker build -f docker/Dockerfile .
FROM python:3.14-slim AS build
# PyTorch's index of CPU builds saves about 3 GB. Triton brings its own for the GPU.
ARG TORCH_INDEX=""
WORKDIR /source
COPY . .
RUN python -m venv /opt/fraudline \
    && /opt/fraudline/bin/pip install --no-cache-dir --constraint constraints.txt \
        ${TORCH_INDEX:+--extra-index-url "$TORCH_INDEX"} .

FROM python:3.14-slim
# LightGBM needs OpenMP.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home fraudline \
    && install -d -o fraudline -m 700 /workspace
COPY --from=build /opt/fraudline /opt/fraudline
ENV PATH=/opt/fraudline/bin:$PATH \
    FRAUDLINE_HOME=/workspace \
    NUMBA_CACHE_DIR=/workspace/scratch/numba
USER 10001
EXPOSE 50051
CMD ["fraudline", "serve", "--host", "0.0.0.0"]
