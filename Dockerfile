# Any Debian-based image with Node 24 and npm will do.
ARG BASE_IMAGE=node:24-slim

FROM ${BASE_IMAGE} AS build
WORKDIR /opt/taskledger
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY tsconfig.json ./
COPY src src
RUN npm run build && npm prune --omit=dev --ignore-scripts

FROM ${BASE_IMAGE}
# Apart from /app, so that an image built FROM this one can install its tools' packages there.
COPY --from=build /opt/taskledger/node_modules /opt/taskledger/node_modules
COPY --from=build /opt/taskledger/dist /opt/taskledger/dist
COPY package.json LICENSE /opt/taskledger/
COPY migrations /opt/taskledger/migrations
COPY sql /opt/taskledger/sql
RUN chmod +x /opt/taskledger/dist/cli/main.js \
  && ln -s /opt/taskledger/dist/cli/main.js /usr/local/bin/taskledger \
  && install -d -o 1000 -g 1000 /app /app/tools /data

# A number, so that Kubernetes can verify runAsNonRoot. It is the user "node" of the Node images.
USER 1000:1000
WORKDIR /app
ENV NODE_ENV=production HOST=0.0.0.0 PORT=3000 TASKLEDGER_DATA_DIR=/data
VOLUME /data
EXPOSE 3000

# Not /readyz: restarting the container would not mend a database outage.
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
  CMD ["node", "-e", "fetch(`http://127.0.0.1:${process.env.PORT}/healthz`).then((response) => process.exit(response.ok ? 0 : 1))"]

# No shell in between, so SIGTERM reaches the server.
ENTRYPOINT ["taskledger"]
CMD ["serve"]
