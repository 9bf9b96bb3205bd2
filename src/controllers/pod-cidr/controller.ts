import { z } from "zod";
import { resources, right } from "../../exports/kube.ts";
import { type Controller, messageOf } from "../../exports/sdk.ts";
import { CidrAllocator, type CidrAllocatorOptions } from "./allocator.ts";
import { NodeBlocks } from "./node-blocks.ts";
import { checkServiceRanges } from "./service-ranges.ts";

const options = z
  .strictObject({
    clusterCIDRs: z
      .array(z.string(), { error: "must be a list of ranges, such as [10.244.0.0/16]" })
      .describe("One range, or one of each family. `spec.podCIDRs` has their order"),
    serviceCIDRs: z.array(z.string()).default([]).describe("No block that touches one of these is given"),
    nodeMaskSizeIPv4: z.int().default(24).describe("The size of a node's block. The number of blocks has no limit"),
    nodeMaskSizeIPv6: z.int().default(64).describe("The same for IPv6"),
  })
  .superRefine((value, context) => {
    try {
      new CidrAllocator(value).allocate();
    } catch (error) {
      context.addIssue({ code: "custom", message: messageOf(error) });
    }
  });

/** Gives every node of the cluster its `spec.podCIDRs`. */
export const podCIDR: Controller<CidrAllocatorOptions> = {
  name: "podCIDR",
  options,
  rights: [right(resources.nodes, "patch")],
  replaces: () => ["node-ipam-controller"],
  check: { subject: "service ranges", run: checkServiceRanges },
  run: (context) => new NodeBlocks(context).run(),
};
