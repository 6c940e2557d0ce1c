# For environments in Python: docker build -f k8s/image/python.Dockerfile -t brink-python:1 .
ARG RUST_IMAGE=rust:1.95-bookworm
# It needs Python 3.11 or later, and a glibc no older than the other image's.
ARG PYTHON_IMAGE=python:3.12-slim-bookworm

FROM ${RUST_IMAGE} AS build
RUN apt-get update && apt-get install --yes --no-install-recommends python3-venv
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/src/target \
    install -D --target-directory /wheels "$(scripts/build-wheel)"

FROM ${PYTHON_IMAGE}
# These are what your model imports, as in --build-arg PACKAGES="numpy==2.3.4 scipy==1.16.2".
ARG PACKAGES=""
RUN --mount=from=build,source=/wheels,target=/wheels pip install --no-cache-dir /wheels/*.whl $PACKAGES
# An actor has a worker for each core, and BLAS would start a thread for each of the node's.
ENV OMP_NUM_THREADS=1
# Modules are found in the working directory, so an image built on this one copies them here.
WORKDIR /app
USER 65532:65532
ENTRYPOINT ["brink"]
