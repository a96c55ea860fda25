# From the repository's root: docker build -f deploy/Dockerfile .
FROM rust:1.100-bookworm AS build
COPY . /source
RUN cargo install --locked --path /source/crates/cli --root /usr/local

# Add what your commands and stdio servers need.
FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates git \
  && rm -rf /var/lib/apt/lists/* && useradd --create-home ratchetflow
COPY --from=build /usr/local/bin/ratchetflow /usr/local/bin/
USER ratchetflow
WORKDIR /home/ratchetflow
ENV RATCHETFLOW_LISTEN=0.0.0.0:8088 RATCHETFLOW_LOG_FORMAT=json
ENTRYPOINT ["ratchetflow"]
CMD ["serve"]
