# The daemon's image:             docker build -t vrnic .
# Stock RDMA programs, to try it: docker build -t vrnic-tools --target tools .
# docs/containers.md has the rest.
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS build
WORKDIR /src
COPY deploy/install-packages.sh deploy/
COPY deploy/packages/build.txt deploy/packages/package.txt deploy/packages/
RUN deploy/install-packages.sh build package
COPY . .
RUN --mount=type=cache,target=/var/cache/vrnic-ccache \
    export CCACHE_DIR=/var/cache/vrnic-ccache && \
    cmake --preset release -DVRNIC_TESTS=OFF -DVRNIC_WERROR=OFF && \
    cmake --build --preset release --parallel "$(nproc)" --target package

# To use a .deb that is already built: --build-context packages=FOLDER
FROM scratch AS packages
COPY --from=build /src/build/*.deb /

# Nothing of vrnic is in this image.
FROM ${BASE} AS tools
RUN apt-get update && \
    apt-get install --yes --no-install-recommends \
        ibverbs-providers ibverbs-utils perftest rdmacm-utils && \
    rm -rf /var/lib/apt/lists/*
USER 65534:65534

FROM ${BASE}
# A new volume takes its owner from the image's folder.
RUN --mount=type=bind,from=packages,target=/packages \
    groupadd --gid 10001 vrnic && \
    useradd --uid 10001 --gid vrnic --home-dir /var/lib/vrnic --shell /usr/sbin/nologin vrnic && \
    apt-get update && \
    apt-get install --yes --no-install-recommends /packages/vrnic_*.deb && \
    rm -rf /var/lib/apt/lists/* && \
    install -d -o vrnic -g vrnic /run/vrnic /var/lib/vrnic
USER 10001:10001
ENV VRNIC_RUNTIME_DIR=/run/vrnic
VOLUME /run/vrnic
HEALTHCHECK --interval=5s --timeout=5s CMD ["vrnic", "ready"]
ENTRYPOINT ["vrnicd", "--config", "/etc/vrnic/vrnicd.yaml"]
