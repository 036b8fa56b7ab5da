# `az acr build` must be able to build this, so it has no flag on a FROM line, and nothing else that needs BuildKit.
FROM node:24-slim AS build
WORKDIR /source
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY LICENSE tsconfig.json ./
COPY scripts/build.js scripts/
COPY src src/
RUN node scripts/build.js

# Node and its libraries, with no shell and no package manager.
FROM gcr.io/distroless/nodejs24-debian13:nonroot
COPY --from=build /source/dist/reserved-ip.mjs /source/dist/THIRD-PARTY-NOTICES.txt /source/LICENSE /app/
USER 65532:65532
EXPOSE 8080 9443
ENTRYPOINT ["/nodejs/bin/node", "/app/reserved-ip.mjs"]
CMD ["--help"]
