# Two gateways, Redis, Triton and a scheduled refresh. See docs/deployment.md.
name: fraudline

x-fraudline: &fraudline
  image: fraudline
  build:
    context: ..
    dockerfile: docker/Dockerfile
    args:
      TORCH_INDEX: ${TORCH_INDEX:-}
  environment:
    FRAUDLINE_REDIS_URL: redis://redis:6379
  volumes:
    - workspace:/workspace
  networks: [back]
  depends_on:
    redis:
      condition: service_healthy
  init: true
  restart: unless-stopped

x-triton: &triton
  image: ${TRITON_IMAGE:?Set TRITON_IMAGE to NVIDIA's tritonserver image, 26.08-py3 or later}
  command:
    - tritonserver
    - --model-repository=/workspace/model_repo
    - --model-control-mode=explicit
    - --allow-http=false
  volumes:
    - type: volume
      source: workspace
      target: /workspace/model_repo
      read_only: true
      volume:
        subpath: model_repo
  networks:
    back:
      aliases: [triton]
  restart: unless-stopped

services:
  gateway:
    <<: *fraudline
    # Insecure only inside the container: the ports are published on the host's loopback alone.
    command: [fraudline, serve, --host, 0.0.0.0, --port, "50051", --insecure, --triton, "triton:8001"]
    ports: ["127.0.0.1:50051-50052:50051"]
    networks: [front, back]
    deploy:
      replicas: 2
    stop_grace_period: 60s

  refresh:
    <<: *fraudline
    command: [fraudline, refresh, --every-cutoff]

  redis:
    image: redis:7
    command: [redis-server, --appendonly, "yes", --appendfsync, always, --maxmemory-policy, noeviction, --save, ""]
    volumes:
      - redis:/data
    networks: [back]
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 2s
      retries: 150
    restart: unless-stopped

  triton-cpu:
    <<: *triton
    profiles: [cpu]

  triton-gpu:
    <<: *triton
    profiles: [gpu]
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: 1, capabilities: [gpu]}

networks:
  front:
  back:
    internal: true

volumes:
  workspace:
  redis:
