# From the repository's root:  docker build -f deploy/Dockerfile -t varnish-operator .
#
# The vmods need a C library at least as new as the builder's, so it is the oldest Debian that we support.
ARG BUILDER=rust:1.95-bookworm
FROM ${BUILDER} AS build
WORKDIR /src
COPY . .
RUN deploy/dist /dist

FROM scratch
COPY --from=build /dist/ /
USER 65532:65532
ENTRYPOINT ["/varnish-operator"]
CMD ["run"]
