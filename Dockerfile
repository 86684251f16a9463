FROM node:20-bookworm AS build
WORKDIR /source
COPY . .
RUN npm run build:executable

FROM debian:bookworm-slim
COPY --from=build /source/release/tasd /usr/local/bin/tasd
COPY --from=build /source/LICENSE /source/release/THIRD-PARTY-NOTICES.txt /usr/share/doc/tasd/
USER 65532:65532
ENTRYPOINT ["tasd"]
