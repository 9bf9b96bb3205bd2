import { constants } from "node:os";
import type { Container } from "../../../kube/api/types.ts";
import type { Launch } from "../../protocol/pod-folder.ts";

/** As the C library numbers them. */
const realTime = { MIN: 34, MAX: 64 };
const otherNames: Record<string, string> = { SIGCLD: "SIGCHLD" };

function numberOf(text: string): number | undefined {
  if (/^\d+$/.test(text)) return Number(text);
  const name = `SIG${text.toUpperCase().replace(/^SIG/, "")}`;
  const [, end, offset = 0] = /^SIGRT(MIN|MAX)([+-]\d+)?$/.exec(name) ?? [];
  if (!end) return constants.signals[(otherNames[name] ?? name) as NodeJS.Signals];
  const number = realTime[end as keyof typeof realTime] + Number(offset);
  return number >= realTime.MIN ? number : undefined;
}

/** The container's, or else its image's: a number, or a name with or without SIG. What is no signal leaves SIGTERM. */
export function stopSignalOf({ lifecycle }: Pick<Container, "lifecycle">, ofImage = ""): Launch["stopSignal"] {
  const number = numberOf(lifecycle?.stopSignal ?? ofImage);
  if (!number || number > realTime.MAX) return undefined;
  const [name] = Object.entries(constants.signals).find(([, known]) => known === number) ?? [];
  return (name as NodeJS.Signals | undefined) ?? number;
}
