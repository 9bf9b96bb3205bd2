import { beforeAll, describe, expect, test } from "vitest";
import { cluster } from "./cluster.ts";
import { conformanceCases, runConformance } from "./conformance.ts";
import { conformanceImages, type Registry } from "./images.ts";

/** `chosen` is `all`, `sample` for every sixth case, `few` for every eighteenth, or names with commas between them. */
export function testConformance(
  provider: string,
  fixture: { node: string; registry: Registry },
  chosen: string,
  skipped: string[] = [],
) {
  const every = (step: number) => conformanceCases.filter((_, index) => index % step === 0);
  const groups = { all: conformanceCases, sample: every(6), few: every(18) };
  const cases: string[] = (groups[chosen] ?? chosen.split(",")).filter((name) => !skipped.includes(name));
  describe(`${provider} answers as a kubelet`, () => {
    let results: Record<string, string>;
    beforeAll(async () => {
      const images = await conformanceImages(fixture.registry);
      results = await runConformance({ cluster, node: fixture.node, images, cases });
    }, 900_000);

    test.for(cases)("%s", (name) => {
      expect(results[name]).toBe("ok");
    });
  });
}
