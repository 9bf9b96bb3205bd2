import { runGateway } from "../gateway/gateway.ts";
import type { GatewayOptions, TunnelOptions } from "../gateway/options.ts";
import { runTunnel } from "../gateway/tunnel/tunnel.ts";
import { KubeClient } from "../kube/client/client.ts";
import { loadConnection } from "../kube/client/connection/load.ts";
import { runRelay } from "../relay/relay.ts";
import type { Logger } from "../telemetry/log.ts";
import { version } from "../version.ts";

export type GatewayCommandOptions = GatewayOptions & { tunnel?: Pick<TunnelOptions, "pod" | "port"> };

export async function gatewayCommand(
  { tunnel, ...options }: GatewayCommandOptions,
  log: Logger,
  signal: AbortSignal,
): Promise<void> {
  const client = new KubeClient(await loadConnection(), { log, userAgent: `farlet-gateway/${version}` });
  const running = tunnel
    ? runTunnel(client, { ...options, ...tunnel }, log, signal)
    : runGateway(client, options, log, signal);
  await running.finally(() => client.close());
}

export async function relayCommand(address: string, log: Logger, signal: AbortSignal): Promise<void> {
  const client = new KubeClient(await loadConnection(), { log, userAgent: `farlet-relay/${version}` });
  await runRelay(client, address, log, signal).finally(() => client.close());
}
