import type { Container } from "../../../kube/api/types.ts";
import type { FileVariable } from "../../protocol/pod-folder.ts";

/**
 * A `fileKeyRef` can be read only where and when its container starts. This puts marks in its place, which `$(NAME)`
 * carries into other variables and the command.
 */
export function markFileVariables(
  uid: string,
  container: Container,
  imageEnv: readonly string[] = [],
): { marked: Container; fileVariables: FileVariable[] | undefined } {
  const fileVariables: FileVariable[] = [];
  const env = container.env?.map((variable, index) => {
    const { name, valueFrom } = variable;
    if (!valueFrom?.fileKeyRef) return variable;
    const mark = `<${uid}:${index}>`;
    const ofImage = imageEnv.findLast((entry) => entry.startsWith(`${name}=`))?.slice(name.length + 1);
    fileVariables.push({ ...valueFrom.fileKeyRef, name, mark, ofImage });
    return { name, value: `${mark}$(${name})${mark}` };
  });
  return { marked: { ...container, env }, fileVariables: fileVariables.length > 0 ? fileVariables : undefined };
}
