import type { Service } from "../../../kube/types.ts";

function variableName(name: string): string {
  return name.toUpperCase().replaceAll("-", "_");
}

/** The variables by which a container finds Services, Docker's link variables included. */
export function serviceVariables(services: Iterable<Service>): Map<string, string> {
  const variables = new Map<string, string>();
  for (const { metadata, spec: { clusterIP, ports = [] } = {} } of services) {
    if (!clusterIP || clusterIP === "None") continue;
    const service = variableName(metadata?.name ?? "");
    const host = clusterIP.includes(":") ? `[${clusterIP}]` : clusterIP;
    variables.set(`${service}_SERVICE_HOST`, clusterIP);
    for (const [index, { name, port, protocol = "TCP" }] of ports.entries()) {
      const url = `${protocol.toLowerCase()}://${host}:${port}`;
      if (index === 0) variables.set(`${service}_SERVICE_PORT`, `${port}`).set(`${service}_PORT`, url);
      if (name) variables.set(`${service}_SERVICE_PORT_${variableName(name)}`, `${port}`);
      const link = `${service}_PORT_${port}_${protocol}`;
      variables.set(link, url).set(`${link}_PROTO`, protocol.toLowerCase());
      variables.set(`${link}_PORT`, `${port}`).set(`${link}_ADDR`, clusterIP);
    }
  }
  return variables;
}
