# For learners on NVIDIA GPUs: docker build -f k8s/image/cuda.Dockerfile -t brink-cuda:1 .
FROM rust:1.95-bookworm AS build
RUN apt-get update && apt-get install --yes --no-install-recommends python3-pip unzip
# The binary looks for libtorch where it lay during the build.
WORKDIR /opt/brink
COPY scripts/fetch-libtorch scripts/
RUN scripts/fetch-libtorch cuda
COPY . .
RUN scripts/build-torch cuda && rm -r .tools/libtorch/torch/include

# libtorch brings CUDA's libraries, and the node brings the driver.
FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /opt/brink/.tools/libtorch /opt/brink/.tools/libtorch
COPY --from=build /opt/brink/target/release/brink /usr/bin/
# Some clusters mount the driver in this folder.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility LD_LIBRARY_PATH=/usr/local/nvidia/lib64
USER 65532:65532
ENTRYPOINT ["brink"]
