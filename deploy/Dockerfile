# The programs, without Python. From the repository's root:
#   docker build -f deploy/Dockerfile -t riomaster:0.2 .
FROM debian:12-slim AS build
WORKDIR /src
COPY scripts/packages scripts/packages
RUN scripts/packages build && apt-get install -y --no-install-recommends dpkg-dev file
COPY . .
RUN cmake -B build -G Ninja && cmake --build build && cd build && cpack

FROM debian:12-slim
RUN --mount=from=build,source=/src/build,target=/build \
    apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates /build/*.deb \
    && rm -rf /var/lib/apt/lists/*
USER 65534:65534
EXPOSE 8080
ENTRYPOINT ["riomaster", "serve"]
