FROM node:26-trixie AS build
WORKDIR /source
COPY . .
RUN npm run build:executable

FROM debian:trixie-slim
# Node 26 links against libatomic, which the slim image lacks.
COPY --from=build /usr/lib/*-linux-gnu/libatomic.so.1 /usr/lib/
COPY --from=build /source/release/tasd /usr/local/bin/tasd
COPY --from=build /source/LICENSE /source/release/THIRD-PARTY-NOTICES.txt /usr/share/doc/tasd/
USER 65532:65532
ENTRYPOINT ["tasd"]
