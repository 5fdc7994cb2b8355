# Untested with a container engine; docs/guide/install.md says what is checked instead.
FROM --platform=$BUILDPLATFORM golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY cmd cmd
COPY internal internal
ARG TARGETOS TARGETARCH
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -ldflags='-s -w' -o /out/partita ./cmd/partita && mkdir /out/data

FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /out/partita /usr/bin/partita
COPY --from=build --chown=65532:65532 /out/data /var/lib/partita
USER 65532:65532
# The image sets no PARTITA_* variable, as that would beat a mounted file. The default ./partita-data is on the volume.
WORKDIR /var/lib/partita
VOLUME /var/lib/partita
EXPOSE 9092 9080
ENTRYPOINT ["partita"]
CMD ["serve", "--listen", ":9092", "--advertise", "127.0.0.1:9092", "--http", ":9080"]
