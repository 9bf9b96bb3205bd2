import { statfsSync } from "node:fs";
import { availableParallelism, release, totalmem } from "node:os";
import { readIfExists } from "../../host/files.ts";
import { bootId } from "../../host/process-identity.ts";
import type { NodeDescription } from "../../sdk/provider.ts";

function kibibytes(bytes: number): string {
  return `${Math.floor(bytes / 1024)}Ki`;
}

/** This host as a node. Its storage is that of the folder where its pods are kept. */
export function describeHost(name: string, folder: string): NodeDescription {
  const { blocks, bsize } = statfsSync(folder);
  const memory = Math.min(totalmem(), process.constrainedMemory() || Infinity);
  return {
    name,
    capacity: {
      cpu: `${availableParallelism()}`,
      memory: kibibytes(memory),
      "ephemeral-storage": kibibytes(blocks * bsize),
    },
    nodeInfo: {
      kernelVersion: release(),
      osImage: /^PRETTY_NAME="?([^"\n]*)/m.exec(readIfExists("/etc/os-release") ?? "")?.[1] ?? "Linux",
      bootID: bootId(),
    },
  };
}
