// A name that is here has been promised: add to these lists, and never take from them.

import { readFileSync } from "node:fs";
import { expect, test } from "vitest";

const promised = {
  "index.ts": {
    values: `ApiError CidrAllocator ConfigError defineProvider environmentRights featuresBut isConflict isNotFound NetworkError
      PodRefusedError PodTotals RateLimitedTimedQueue recordedFacts selectLogLines standardInPlace start volumeRights WaitingError`,
    types: `Check CheckContext ConfigInput Extensions Finding InPlaceUpdater InstanceLookup InstanceState Logger LogOptions
      NodeDescription PodChange PodStreams Provider Resource ResourceList Running Streams TerminalSize Tunnel`,
  },
  "modules/base/base.ts": { values: "startBase", types: "Base BaseOptions ModuleContext ModuleExports" },
  "testing.ts": {
    values: "issueCertificate startControlPlane startSlurm",
    types: `CertificateRequest ComponentName ControlPlane ControlPlaneOptions KeyPair PrivateSlurm Progress SlurmHost SlurmOptions
      SlurmPartition`,
  },
};

const names = (text: string) => (text.replaceAll("type ", "").match(/[\w*]+/g) ?? []).toSorted();

test.for(Object.entries(promised))("%s exports what was promised, and no more", async ([file, { values, types }]) => {
  const url = new URL(`../../../src/${file}`, import.meta.url);
  expect(Object.keys(await import(url.href)).toSorted()).toEqual(names(values));
  const statements = readFileSync(url, "utf8").matchAll(
    /^export (?:type )?(\*|\{[^}]*\})|^export (?:async )?\w+ (\w+)/gm,
  );
  const written = Array.from(statements, ([, list, declared]) => list ?? declared).join(" ");
  expect(names(written)).toEqual(names(`${values} ${types}`));
});
