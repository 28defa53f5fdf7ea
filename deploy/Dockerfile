# From the project's root: docker build -f deploy/Dockerfile -t densiflow .
FROM flink:2.2.1-java17 AS base
USER root
RUN apt-get update \
    && apt-get install -y --no-install-recommends python3-venv libgomp1 \
    && rm -rf /var/lib/apt/lists/*

# apache-flink and some of its dependencies have no wheels for arm64, so pip compiles them there.
# One of them, pemja, needs a JDK's headers, and Flink's image has only a JRE.
FROM base AS build
RUN apt-get update \
    && apt-get install -y --no-install-recommends build-essential python3-dev openjdk-17-jdk-headless
COPY . /src
RUN cd /src \
    && JAVA_HOME="/usr/lib/jvm/java-17-openjdk-$(dpkg --print-architecture)" \
        deploy/install.sh /opt/densiflow "$FLINK_HOME"

FROM base
COPY --from=build --chown=flink:flink /opt/densiflow /opt/densiflow
COPY --from=build --chown=flink:flink /opt/flink/lib /opt/flink/lib
RUN mkdir /state && chown flink:flink /state
ENV PATH=/opt/densiflow/bin:$PATH \
    NUMBA_CACHE_DIR=/opt/densiflow/numba \
    OPENBLAS_NUM_THREADS=1 \
    MALLOC_TRIM_THRESHOLD_=268435456 \
    MALLOC_MMAP_THRESHOLD_=33554432
USER flink
