# From the top of the repository: docker build -f deploy/Dockerfile -t benchrun:local .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --features kube

FROM debian:bookworm-slim
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates \
 && rm -rf /var/lib/apt/lists/*
COPY --from=build /src/target/release/benchrun /usr/local/bin/benchrun
# `runAsNonRoot` needs a number, and only /tmp can be written to in a pod.
USER 65532:65532
ENV HOME=/tmp
WORKDIR /tmp
ENTRYPOINT ["benchrun"]
