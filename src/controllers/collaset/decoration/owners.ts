import { podDecorations } from "../api/decoration-kind.ts";
import type { PodDraft } from "../plan/draft.ts";

/**
 * Kuperator makes each decoration an owner of its pods. The garbage collector would then spare a pod in the foreground
 * deletion of its set, and collect an excluded one with the decoration.
 */
export function disownDecorations(pod: PodDraft): void {
  pod.removeOwners(({ kind }) => kind === podDecorations.kind);
}
