import { runGateway } from "../gateway/gateway.ts";
import type { GatewayOptions } from "../gateway/options.ts";
import { KubeClient } from "../kube/client/client.ts";
import { loadConnection } from "../kube/client/connection/load.ts";
import { runRelay } from "../relay/relay.ts";
import type { Logger } from "../telemetry/log.ts";
import { version } from "../version.ts";

export async function gatewayCommand(options: GatewayOptions, log: Logger, signal: AbortSignal): Promise<void> {
  const client = new KubeClient(await loadConnection(), { log, userAgent: `farlet-gateway/${version}` });
  await runGateway(client, options, log, signal).finally(() => client.close());
}

export async function relayCommand(address: string, log: Logger, signal: AbortSignal): Promise<void> {
  const client = new KubeClient(await loadConnection(), { log, userAgent: `farlet-relay/${version}` });
  await runRelay(client, address, log, signal).finally(() => client.close());
}
