# An image for Kubernetes or Pyxis. Build it at the top of the source tree:
#
#   docker build -f scripts/kubernetes/Dockerfile -t registry.example.com/epbench .
FROM golang:1.26-bookworm AS build
COPY . /src
RUN make -C /src epbench

# This base has CUDA's runtime and NCCL. The driver comes from the node.
FROM nvidia/cuda:12.8.1-runtime-ubuntu24.04
RUN apt-get update && \
    apt-get install -y --no-install-recommends ibverbs-providers python3-pip && \
    pip install --no-cache-dir --no-deps --target /opt/wheels nixl-cu12 && \
    rm -rf /var/lib/apt/lists
ENV PYTHONPATH=/opt/wheels
COPY --from=build /src/epbench /usr/local/bin/
ENTRYPOINT ["epbench"]
