import type { Container, Pod } from "../../exports/kube.ts";

/** A warning for each field that any other node would honour, and that a module on this kind of base does not get. */
export function ignoredFields({ metadata, spec }: Pod, runtime: "nodejs" | undefined): string[] {
  const keys: (keyof Container)[] = [
    "command",
    "workingDir",
    ...(runtime ? [] : (["args", "env", "envFrom"] as const)),
  ];
  const strays = Object.keys(metadata.annotations ?? {})
    .filter(
      (key) => key.includes(".module.farlet.io/") && !spec.containers.some(({ name }) => key.endsWith(`/${name}`)),
    )
    .map((key) => `The annotation ${key} is ignored: the pod has no such container.`);
  const fields = spec.containers.flatMap((container, index) => {
    const given = { ...container, env: container.env?.find(({ name }) => name !== "BIZ_VERSION") };
    const kind = runtime ? "Node.js" : "Java";
    return keys
      .filter((key) => given[key] !== undefined)
      .map((key) => `spec.containers[${index}].${key} is ignored: a module on a ${kind} base does not get it.`);
  });
  const policy =
    spec.restartPolicy === "Never" ? ["spec.restartPolicy is ignored: a module that fails is started again."] : [];
  return [...fields, ...policy, ...strays];
}
