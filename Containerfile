# An image for `--kubernetes`. See docs/kubernetes.md.
#
#   podman build -t registry.example.com/gpuproof .

# Any image with sh, and Python 3.11 or later with venv. The driver comes from the node.
ARG BASE=docker.io/library/python:3.12-slim
FROM $BASE

# NCCL needs these for InfiniBand and RoCE. Set it empty for a base that has them, or that has no apt.
ARG PACKAGES="libibverbs1 ibverbs-providers"
RUN if [ -n "$PACKAGES" ]; then \
      apt-get update && apt-get install -y --no-install-recommends $PACKAGES && rm -r /var/lib/apt/lists/*; \
    fi

# cuBLAS and NCCL. Set it empty for a base that has them, or for an image that only runs `health`.
ARG EXTRAS="[gpu]"
COPY pyproject.toml README.md LICENSE /usr/src/gpuproof/
COPY src /usr/src/gpuproof/src
RUN python3 -m venv /opt/gpuproof && /opt/gpuproof/bin/pip install --no-cache-dir "/usr/src/gpuproof$EXTRAS"

# GKE mounts the driver under /usr/local/nvidia.
ENV PATH=/opt/gpuproof/bin:$PATH \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
CMD ["gpuproof", "--help"]
