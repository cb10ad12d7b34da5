FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --release --locked && cp target/release/plimsoll /plimsoll

# No shell and no package manager. The operator writes no file, so the root can be read-only.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /plimsoll /usr/local/bin/plimsoll
USER 65532:65532
EXPOSE 8085
ENTRYPOINT ["/usr/local/bin/plimsoll"]
CMD ["--help"]
