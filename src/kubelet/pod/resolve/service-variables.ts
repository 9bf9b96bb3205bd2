import type { Service } from "../../../kube/api/types.ts";

function variableName(name: string): string {
  return name.toUpperCase().replaceAll("-", "_");
}

export interface Address {
  host: string;
  port: number;
}

/**
 * The variables by which a container finds Services, Docker's link variables included. `apiServer` changes the values
 * of the `kubernetes` Service's variables, and not their names.
 */
export function serviceVariables(services: Iterable<Service>, apiServer?: Address): Map<string, string> {
  const variables = new Map<string, string>();
  for (const { metadata, spec: { clusterIP, ports = [] } = {} } of services) {
    if (!clusterIP || clusterIP === "None") continue;
    const service = variableName(metadata?.name ?? "");
    const direct = metadata?.namespace === "default" && metadata.name === "kubernetes" ? apiServer : undefined;
    const address = direct?.host.replace(/^\[(.*)\]$/, "$1") ?? clusterIP;
    const host = address.includes(":") ? `[${address}]` : address;
    variables.set(`${service}_SERVICE_HOST`, address);
    for (const [index, { name, port: servicePort, protocol = "TCP" }] of ports.entries()) {
      const port = direct?.port ?? servicePort;
      const url = `${protocol.toLowerCase()}://${host}:${port}`;
      if (index === 0) variables.set(`${service}_SERVICE_PORT`, `${port}`).set(`${service}_PORT`, url);
      if (name) variables.set(`${service}_SERVICE_PORT_${variableName(name)}`, `${port}`);
      const link = `${service}_PORT_${servicePort}_${protocol}`;
      variables.set(link, url).set(`${link}_PROTO`, protocol.toLowerCase());
      variables.set(`${link}_PORT`, `${port}`).set(`${link}_ADDR`, address);
    }
  }
  return variables;
}
