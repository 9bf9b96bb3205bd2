import { beforeAll, describe, expect, test } from "vitest";
import { cluster } from "./cluster.ts";
import { chooseCases, runConformance } from "./conformance.ts";
import type { FarletProcess } from "./farlet.ts";
import { conformanceImages, type Registry } from "./images.ts";

/** The providers whose pods have their own addresses, Services and cluster DNS. */
const withPodNetwork = ["local", "slurm"];

/** Without root, nothing can answer on port 53 of a host's network. Such pods find names in their hosts file. */
const unmet = ["network-resolver-of-host"];

export function testConformance(
  provider: string,
  fixture: { node: string; registry: Registry; farlet?: FarletProcess },
  chosen: string,
  skipped: string[] = [],
) {
  const cases = chooseCases(chosen, { podNetwork: withPodNetwork.includes(provider) }).filter(
    (name) => ![...skipped, ...unmet].includes(name),
  );
  describe(`${provider} answers as a kubelet`, () => {
    let results: Record<string, string>;
    beforeAll(async () => {
      const images = await conformanceImages(fixture.registry);
      results = await runConformance({ cluster, node: fixture.node, images, cases });
      if (fixture.farlet && Object.values(results).some((result) => result !== "ok")) {
        const { child, log } = fixture.farlet;
        console.error(
          `farlet's exit: ${child?.exitCode ?? child?.signalCode ?? "none"}. Its log:\n${log.slice(-20_000)}`,
        );
      }
    }, 1_800_000);

    test.for(cases)("%s", (name) => {
      expect(results[name]).toBe("ok");
    });
  });
}
