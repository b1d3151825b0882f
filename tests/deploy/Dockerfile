# Images that only the tests need. The context is the folder with the packages.
ARG BASE

FROM ${BASE} AS listed
RUN echo 'APT::Install-Recommends false; APT::Get::Assume-Yes true;' >/etc/apt/apt.conf.d/lean && \
    apt-get update

# Holds a pod's namespaces.
FROM listed AS catatonit
RUN apt-get install catatonit
FROM scratch AS pause
COPY --from=catatonit /usr/bin/catatonit /pause
ENTRYPOINT ["/pause", "-P"]

# Stands in for prom/prometheus, with the same user and the same place for the configuration.
FROM listed AS prometheus
RUN apt-get install prometheus && install -d -o nobody /prometheus
USER nobody
ENTRYPOINT ["prometheus", "--config.file=/etc/prometheus/prometheus.yml", "--storage.tsdb.path=/prometheus"]

# A clean machine that boots, on which the package is installed.
FROM listed AS machine
RUN apt-get install systemd perftest ibverbs-providers
COPY vrnic_*.deb /packages/
RUN apt-get install /packages/*.deb
STOPSIGNAL SIGRTMIN+3
CMD ["/lib/systemd/systemd"]

# Has a compiler, and of libraries only what libvrnic-dev brings.
FROM listed AS developer
RUN apt-get install cmake g++ make
COPY *.deb /packages/
RUN apt-get install /packages/*.deb
