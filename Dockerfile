# For the providers cluster, modules and simulated, the controllers and the gateway. local and slurm run on their host.
FROM node:26-slim AS build
WORKDIR /source
COPY . .
RUN npm ci --ignore-scripts && npm run build && npm prune --omit=dev --ignore-scripts

FROM node:26-slim
# For the gateway.
RUN apt-get update && apt-get install -y --no-install-recommends iproute2 nftables wireguard-go && rm -rf /var/lib/apt/lists/*
WORKDIR /opt/farlet
COPY --from=build /source/package.json ./
COPY --from=build /source/node_modules node_modules
COPY --from=build /source/dist dist
RUN ln -s /opt/farlet/dist/cli/main.js /usr/local/bin/farlet
USER 1000
ENTRYPOINT ["farlet"]
