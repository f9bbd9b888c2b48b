# From the repository's root: docker build -f deploy/Dockerfile -t hone:0.1.0 .

FROM debian:12-slim AS build
WORKDIR /hone
COPY scripts/packages.sh scripts/
RUN bash -c 'source scripts/packages.sh && install_packages "${build_packages[@]}"'
COPY . .
RUN scripts/build -DHONE_TESTS=OFF && deploy/runtime-packages build/bin/hone > /runtime-packages

FROM debian:12-slim
COPY --from=build /runtime-packages /tmp/
RUN apt-get update \
    && xargs -a /tmp/runtime-packages apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* /tmp/runtime-packages \
    && useradd --uid 10001 --home-dir /var/lib/hone --create-home hone
COPY --from=build /hone/build/bin/hone /usr/local/bin/
USER 10001
ENV HONE_CACHE=/var/lib/hone/cache.db
VOLUME /var/lib/hone
EXPOSE 7070
ENTRYPOINT ["hone"]
CMD ["--help"]
