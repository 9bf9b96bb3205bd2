import { z } from "zod";
import type { Controller } from "../../controller.ts";
import { messageOf } from "../../kube/log.ts";
import { CidrAllocator, type CidrAllocatorOptions } from "./allocator.ts";
import { NodeBlocks } from "./node-blocks.ts";

const options = z
  .strictObject({
    clusterCIDRs: z.array(z.string(), { error: "must be a list of ranges, such as [10.244.0.0/16]" }),
    serviceCIDRs: z.array(z.string()).default([]),
    nodeMaskSizeIPv4: z.int().default(24),
    nodeMaskSizeIPv6: z.int().default(64),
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
  replaces: () => ["node-ipam-controller"],
  run: (context) => new NodeBlocks(context).run(),
};
