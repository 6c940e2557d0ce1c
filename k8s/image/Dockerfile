# From the repository's root: docker build -f k8s/image/Dockerfile -t brink:1 .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/src/target \
    cargo build --release --locked --package brink-mec && k8s/image/fill-root /image target/release/brink

FROM scratch
COPY --from=build /image /
ENV PATH=/usr/bin
USER 65532:65532
ENTRYPOINT ["brink"]
